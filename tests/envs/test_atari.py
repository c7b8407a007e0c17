import csv
from pathlib import Path

import ale_py
import numpy as np
import pytest
from gymnasium.wrappers import AtariPreprocessing
from numpy.testing import assert_array_equal
from scipy import ndimage

from latentmdp.envs import slots
from latentmdp.envs.atari import AtariEnv, find_game
from latentmdp.errors import UserError


def play(env, seed, steps):
    rng = np.random.default_rng(seed)
    slot = slots.Slot(env)
    rows = [slot.run(slots.Reset(seed))]
    while len(rows) <= steps and not rows[-1]["last"]:
        rows.append(slot.run(rng.integers(env.action_space.n)))
    return {key: np.stack([row[key] for row in rows]) for key in rows[0]}


@pytest.mark.parametrize(
    "name", ["ms_pacman", "MsPacman", "Ms. Pac-Man", "ALE/MsPacman-v5", "MsPacmanNoFrameskip-v4"]
)
def test_spellings(name):
    assert find_game(name) == "ms_pacman"


def test_titles_and_every_game_of_the_paper_are_found():
    titles = ["Montezuma's Revenge", "Up and Down", "Q*bert", "Yars' Revenge", "H.E.R.O."]
    ids = ["montezuma_revenge", "up_n_down", "qbert", "yars_revenge", "hero"]
    assert [find_game(title) for title in titles] == ids
    with (Path(__file__).parents[2] / "atari/table2.csv").open() as file:
        games = [row["game"] for row in csv.DictReader(file)]
    assert [find_game(game) for game in games] == games
    assert len(games) == 60


def test_an_unknown_game_names_the_nearest():
    with pytest.raises(UserError, match="Nearest: breakout"):
        find_game("Brakeout")


def test_frames_match_gymnasiums_preprocessing():
    plain = ale_py.AtariEnv("pong", frameskip=1, repeat_action_probability=0)
    reference, env = AtariPreprocessing(plain, noop_max=0, grayscale_newaxis=True), AtariEnv("pong")
    reference.reset(seed=0)
    env.reset(seed=0)
    for action in np.random.default_rng(0).integers(6, size=80):
        ours, theirs = env.step(action), reference.step(action)
        assert_array_equal(ours[0], theirs[0])
        assert ours[1] == theirs[1]


def test_bilinear_resizing_samples_the_screen_at_each_pixels_centre():
    env = AtariEnv("alien", resize="bilinear")
    frame, screen = env.reset(seed=0)[0][..., 0], env.ale.getScreenGrayscale().astype(float)
    expected = ndimage.zoom(screen, (84 / 210, 84 / 160), order=1, grid_mode=True, mode="nearest")
    assert np.abs(frame - expected).max() <= 1
    assert np.abs(AtariEnv("alien").reset(seed=0)[0][..., 0] - expected).max() > 10


@pytest.mark.parametrize("terminal", [False, True])
def test_scores_are_unclipped_whole_games(terminal):
    game = play(AtariEnv("space_invaders", terminal_on_life_loss=terminal), seed=0, steps=5000)
    assert game["last"].sum() == game["last"][-1] == 1
    assert game["terminal"].sum() == (3 if terminal else 1)
    assert game["score"].max() >= 5
    assert_array_equal(game["reward"], np.sign(game["score"]))


def test_fire_is_not_pressed_for_the_agent_and_the_time_limit_is_not_terminal():
    env = AtariEnv("breakout", episode_frames=1200)
    env.reset(seed=0)
    ends = [env.step(0)[2:4] for _ in range(300)]
    assert env.ale.lives() == 5  # The ball was never served.
    assert ends == [(False, False)] * 299 + [(False, True)]


@pytest.mark.parametrize("game", ["qbert", "seaquest"])
def test_a_sticky_game_depends_only_on_its_seed_and_actions(game):
    used = AtariEnv(game, sticky_actions=True)
    play(used, seed=9, steps=150)
    np.testing.assert_equal(play(used, 1, 200), play(AtariEnv(game, sticky_actions=True), 1, 200))


def test_varied_starts_differ_by_seed_alone_and_follow_gymnasiums_without_one():
    def opening(env, seed):
        env.reset(seed=seed)
        for _ in range(60):
            env.step(0)
        return env.unwrapped.ale.getRAM().tobytes()

    alike, varied = AtariEnv("assault"), AtariEnv("assault", vary_starts=True)
    assert len({opening(alike, seed) for seed in range(3)}) == 1
    assert len({opening(varied, seed) for seed in (0, 1, 2, 0, 1, 2)}) == 3

    ours = AtariEnv("assault", vary_starts=True)
    theirs = ale_py.AtariEnv("assault", frameskip=4, repeat_action_probability=0)
    openings = [opening(ours, None) for _ in range(3)]
    assert openings == [opening(theirs, None) for _ in range(3)]
    assert len(set(openings)) == 3


@pytest.mark.parametrize("sticky", [False, True])
def test_only_sticky_actions_make_the_seed_matter(sticky):
    def frames(seed):
        env = AtariEnv("pong", sticky_actions=sticky)
        env.reset(seed=seed)
        return [env.step(2 + step % 2)[0] for step in range(60)]

    assert np.array_equal(frames(0), frames(1)) != sticky


def test_a_game_can_begin_with_a_random_wait():
    env, waits = AtariEnv(max_noops=3), set()
    for seed in range(12):
        env.reset(seed=seed)
        waits.add(env.ale.getEpisodeFrameNumber())
    assert waits == {1, 2, 3}
