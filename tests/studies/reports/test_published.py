import pytest

from latentmdp.studies.reports import published, results
from tests.studies.reports.made_up import add, add_job, sections

ATARI_100K = """
AtariEnv.episode_frames = 108_000
AtariEnv.sticky_actions = False
AtariEnv.max_noops = 30
AtariEnv.vary_starts = True
train.eval_episodes = 100
"""
CLEAN = """
ControlEnv.angle_range = [0, 0]
ControlEnv.eval_angles = (0.0,)
ControlEnv.num_spheres = 0
ControlEnv.episode_frames = 1000
"""


def at(frames, score=1.0):
    return {"frames": frames, "eval/return": score}


def test_atari_100k_is_normalised_and_stands_beside_published_scores(tmp_path):
    for game, score in {"pong": 14.6, "boxing": 0.1, "freeway": 7.4}.items():
        add(tmp_path / game, "c51", 0, [at(400_002, score)], ATARI_100K, task=game)
    found = sections(tmp_path)
    assert found["human"].rows[0][1:] == ("3", "0.417", "0.250", "0.417", "", "")
    assert found["iqm"].rows[0][1] == pytest.approx(1.25 / 3)
    # SPR's normalised scores are 35.6 / 12, 19.3 / 29.6 and 15.3 / 35.3.
    assert found["table"].header[-1] == "mean, human-normalised"
    assert found["table"].rows[-1] == ("SPR, published", "35.7", "19.3", "−5.4", "1.35")
    assert "published_400k" not in found


@pytest.mark.parametrize(
    ("binding", "line", "agents"),
    [
        ("", {}, 2),
        ("train.eval_episodes = 1", {}, 0),
        ("AtariEnv.max_noops = 0", {}, 0),
        ("AtariEnv.vary_starts = False", {}, 0),
        ("AtariEnv.sticky_actions = True", {}, 0),
        ("train.wrappers = [@Bonus]", {}, 0),
        ("train.eval_max_steps = 30", {"eval/cut_episodes": 1}, 0),
        ("train.num_frames = 400_000", {"frames": 500_000}, 0),
    ],
)
def test_only_the_whole_atari_protocol_is_compared(tmp_path, binding, line, agents):
    add(tmp_path / "run", "c51", 0, [at(400_000) | line], ATARI_100K, binding, task="pong")
    assert len(published.scores(*results.collect(tmp_path))) == agents


def test_cut_episodes_are_shown_and_are_not_set_against_a_human(tmp_path):
    lines = [at(400_000) | {"eval/cut_episodes": 3}]
    add(tmp_path / "run", "c51", 0, lines, ATARI_100K, task="pong")
    found = sections(tmp_path)
    assert [row[1:] for row in found["table"].rows] == [("1.00 (1)†",)]
    assert found["runs"].rows[0][-1] == "3 of its last evaluation's episodes were cut."
    assert "human" not in found


@pytest.mark.parametrize(
    ("binding", "agents"),
    [
        ("ControlEnv.image_size = 64", 4),
        ("ControlEnv.num_spheres = 1", 0),
        ("ControlEnv.zoom = 1.2", 0),
        ("ControlEnv.camera = 1", 0),
        ("Observations.vectors = ['pose']", 0),
        ("train.init_from = 'other'", 0),
    ],
)
def test_published_control_scores_are_for_dm_controls_own_picture(tmp_path, binding, agents):
    add(tmp_path / "run", "sac", 0, [at(200_000)], CLEAN, binding, task="walker_walk")
    assert len(published.scores(*results.collect(tmp_path))) == agents


def test_a_long_run_meets_published_scores_at_each_of_their_lengths(tmp_path):
    lines = [at(100_000, 111), at(200_008, 222), at(520_000, 555), at(700_000, 777)]
    add_job(tmp_path, "clean", 0, lines, CLEAN, task="walker_walk")
    add_job(tmp_path, "spheres", 0, lines, task="walker_walk")
    found = sections(tmp_path)
    assert found["table"].rows == [("clean", "777 (1)"), ("spheres", "777 (1)")]
    assert [name for name in found if "published" in name] == ["published_100k", "published_200k"]
    assert dict(found["published_200k"].rows) == {
        "clean": "222 (1)",
        "DrQ-v2, published": "428",
        "DreamerV3, published": "875",
        "TD-MPC2, published": "836",
        "MR.Q, published": "856",
    }


@pytest.mark.parametrize(
    ("frames", "paper"), [(200_000_000, pytest.approx(100 * (6160.7 / 4338.3 - 1))), (400, None)]
)
def test_games_stand_beside_the_papers_table_at_its_length(tmp_path, frames, paper):
    for name, game, score, binding in [
        ("a", "pong", -20.0, "C51.objectives = []"),
        ("b", "pong", -10.0, ""),
        ("c", "alien", 200.0, "C51.objectives = []"),
        ("d", "alien", 150.0, ""),
        ("e", "alien", 900.0, "AtariEnv.sticky_actions = True"),
    ]:
        lines = [{"train/return": 9e9} | at(frames, score)]
        add(tmp_path / name, "c51", 0, lines, ATARI_100K, binding, task=game)
    alien, pong = sections(tmp_path)["games"].rows
    assert (alien[1], alien[4], pong[4], alien[5]) == ("alien", -25, 50, paper)
