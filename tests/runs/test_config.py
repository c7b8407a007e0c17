import codecs
import collections
import re
import shutil
import subprocess
import sys

import pytest

from latentmdp import config, train
from latentmdp.config import gin_files
from latentmdp.runs import machine
from latentmdp.runs.experiment import Experiment

WALKER = "--gin_file=gin_configs/rcb_walker.gin"
CONFIGS = sorted(
    str(path.relative_to(gin_files.SHIPPED.parent))
    for path in gin_files.SHIPPED.rglob("*.gin")
    if path.parent.name != "include" and path.name not in ("smoke.gin", "world_model.gin")
)


def made(files, parameters=()):
    with Experiment.read(files, parameters) as experiment:
        assert experiment.maker.mistakes() == []
    return experiment.maker


def operative(files, parameters=()):
    return made(files, parameters).operative()


def refusal(capsys, tmp_path, *arguments):
    """The message of a command that must exit 2 and leave nothing behind."""
    assert train.main([*arguments, f"--root_dir={tmp_path / 'run'}"]) == 2
    assert not (tmp_path / "run").exists()
    message = capsys.readouterr().err
    assert message.count("\n") == 1
    return message


@pytest.mark.parametrize(
    ("binding", "message"),
    [
        ("ControlEnv.task = 'walker_wlak'", "Unknown ControlEnv.task .* Nearest: walker_walk"),
        ("train.sead = 1", "no parameter 'sead'. Nearest: train.seed"),
        ("controlenv.task = 'walker_run'", "Nothing is named 'controlenv'. Nearest: ControlEnv"),
        ("SAC.objectives = [@RBC()]", "Nothing is named 'RBC'. Nearest: .*RCB"),
        ("ControlEnv.task = ‘walker_run’", "gin syntax error.*straight quotes"),
        ("SAC.hidden = (1, 2", "gin syntax error"),
        ("train.num_frames = 1,000", "gin syntax error"),
        ("train.seed", "gin syntax error"),
        ("seed = 3", "macro that is not used. Nearest: train.seed"),
        ("train.seed = %SEED", "%SEED is not defined"),
        ("train.seed = '1'", "train.seed must be an integer >= 0, not '1'"),
        ("train.seed = True", "must be an integer"),
        ("train.num_frames = 0.5", "must be an integer >= 1"),
        ("SAC.discount = 1", "must be a number >= 0 and < 1, not 1"),
        ("SAC.hidden = (64, 0)", "a list, each item an integer >= 1"),
        ("ControlEnv.angle_range = 45", r"must be \(a number"),
        ("ControlEnv.angle_range = (10, -10)", r"must be \(low, high\)"),
        ("RCB.metric = 'L1'", "one of 'normalized', 'matched', 'l1', 'huber'"),
        ("SAC.objectives = [@RCB]", "with brackets"),
        ("SAC.objectives = [@RewardModel()]", "a kind of Objective"),
        ("train.env = @ControlEnv()", "without brackets"),
        ("SAC.objectives = [@Reconstruction()]", "Reconstruction.decoder is not set"),
        ("train.env = @AtariEnv", "SAC needs continuous actions"),
        ("AtariEnv.game = 'pong'", "never builds AtariEnv"),
        ("other/RCB.weight = 2", "never builds other/RCB"),
        ("train.replay_capacity = 3", "must be at least 28"),
        (
            "train.batch_size = 1e8",
            r"GB for a batch, but [\d.]+ GB is free. Lower train.batch_size",
        ),
        ("import no_such_module", "cannot import no_such_module"),
    ],
)
def test_a_bad_binding_exits_2_with_its_cause(capsys, tmp_path, binding, message):
    assert re.search(message, refusal(capsys, tmp_path, WALKER, f"--gin_param={binding}"))


def test_an_unknown_game_exits_2(capsys, tmp_path):
    arguments = "--gin_files=gin_configs/c51_atari.gin", "--gin_bindings=AtariEnv.game = 'pnog'"
    assert "Nearest: pong" in refusal(capsys, tmp_path, *arguments)


def test_a_replay_that_cannot_fit_gives_the_need_and_what_is_free(capsys, tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "free_memory", lambda: 8e9)
    assert re.search(
        r"needs 14.9 GB for replay.* 8.0 GB is free", refusal(capsys, tmp_path, WALKER)
    )


@pytest.mark.parametrize(("name", "limit"), [("rcb_walker", 16e9), ("deepmdp_atari", 7.5e9)])
def test_the_papers_replay_sizes(name, limit):
    experiment = Experiment.read([f"gin_configs/{name}.gin"])
    ring, frames = experiment.source.ring, 2 * 3 if "walker" in name else 1
    rows = ring.size * experiment.settings.num_envs
    assert frames * 84 * 84 * rows < ring.tick_bytes * ring.size < limit
    # The walker's whole run stays in replay, with each episode's final observation.
    assert rows >= (700 * 501 if "walker" in name else 10**6)


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job/step", {"job/memory.max": "5000", "job/memory.current": "3000",
                          "job/memory.stat": "inactive_file 700", "job/step/memory.max": "max"}),
        ("4:memory:/hidden", {"memory/memory.limit_in_bytes": "5000",
                              "memory/memory.usage_in_bytes": "3000",
                              "memory/memory.stat": "total_inactive_file 700"}),
    ],
)  # fmt: skip
def test_free_memory_respects_container_limits(tmp_path, membership, files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert machine.free_memory(tmp_path) == 2700


def test_faults_in_files_are_located(capsys, tmp_path):
    def message(name):
        return refusal(capsys, tmp_path, f"--gin_file={name}")

    a, b = tmp_path / "a.gin", tmp_path / "b.gin"
    assert "Nearest: gin_configs/rcb_walker.gin" in message("gin_configs/rcb_walkr.gin")
    a.write_text("# A comment\ninclude 'b.gin'")
    assert f"No gin file 'b.gin', included by {a}" in message(a)
    b.write_text("include 'a.gin'")
    assert f"Include cycle: {a} -> {b} -> {a}" in message(a)
    b.write_text("train.seed = 1\n\ntrain.seed = = 2")
    assert f"{b}, line 3: gin syntax error" in message(a)
    b.write_text("\ntrain.seed = -1")
    assert f"{b}, line 2: train.seed must be" in message(a)
    b.write_text("train.seed = 1", "utf-16")
    assert "UTF-8" in message(a)
    b.write_text("")
    assert "train.agent is not set" in message(a)
    b.write_text("train.agent = @C51\nC51.encoder = @Encoder")
    assert "train.env is not set" in message(a)


def test_files_as_people_save_them_give_the_same_run(tmp_path, monkeypatch):
    expected = operative(["gin_configs/dbc_walker.gin"], ["train.seed = 3", "SAC.hidden = (8, 8)"])
    text = "# Réglages\ninclude 'gin_configs/dbc_walker.gin'\nSEED = 3.0\ninclude 'more/b.gin'"
    (tmp_path / "my configs/more").mkdir(parents=True)
    more = "train.seed = %SEED  # θ\r\nSAC:\r\n  hidden = (8,\r\n\t8)"
    (tmp_path / "my configs/more/b.gin").write_bytes(codecs.BOM_UTF8 + more.encode())
    monkeypatch.chdir(tmp_path)
    for encoding, newline in (("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("cp1252", "\r\n")):
        (tmp_path / "my configs/a.gin").write_text(text, encoding, newline=newline)
        assert operative(["my configs/a.gin"]) == expected


def test_the_digest_follows_values_and_not_their_spelling():
    def digest(*parameters):
        maker = made(["gin_configs/sac_walker.gin"], parameters)
        return config.digest(maker.operative(), maker.config, ["train.num_frames"])

    plain = digest()
    assert digest("train.num_frames = 1e3", "SAC.hidden = [1024, 1024, 1024.0]") == plain
    assert digest("SAC.discount = 0.9") != plain


def test_a_parameter_added_since_a_run_was_stored_counts_as_what_it_was_then():
    maker = made(["gin_configs/rcb_walker_printed.gin"])
    now = maker.operative()
    for line, other, difference in [
        ("SAC.cloning = 0.4", "SAC.cloning = 1", "SAC.cloning: 0.4 -> 1"),
        # Its default is True, which is not what the code did before there was such a setting.
        ("RewardModel.normalized = False", "RewardModel.normalized = True", "False -> True"),
    ]:
        stored = now.replace(f"{line}\n", "")
        assert stored != now
        assert config.differences(stored, now, maker.config) == []
        (found,) = config.differences(stored, now.replace(line, other), maker.config)
        assert found.endswith(difference)


@pytest.mark.parametrize("file", CONFIGS)
def test_a_shipped_config_uses_its_own_bindings_and_survives_being_stored(file, tmp_path):
    # A copy of the shipped folder, so that its files are judged as a user's would be.
    shutil.copytree(gin_files.SHIPPED, tmp_path / "gin_configs")
    maker = made([tmp_path / file], ["train.threads = 1"])
    assert [binding.key for binding in maker.unused() if binding.file == tmp_path / file] == []
    (tmp_path / "config.gin").write_text(maker.operative())
    assert operative([tmp_path / "config.gin"]) == maker.operative()


@pytest.mark.parametrize("file", CONFIGS)
def test_a_shipped_config_is_two_includes_deep_at_most_and_sets_nothing_twice(file):
    def depth(path):
        included = re.findall(r"^include '(.*)'", path.read_text(), re.MULTILINE)
        return max((1 + depth(gin_files.find(name, path)) for name in included), default=0)

    assert depth(gin_files.find(file)) <= 2
    keys = collections.Counter(binding.key for binding in gin_files.read([file]))
    assert [key for key, count in keys.items() if count > 1] == []


def test_help_does_not_load_tensorflow():
    command = [sys.executable, "-X", "importtime", "-m", "latentmdp.train", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--gin_file" in result.stdout
    assert "tensorflow" not in result.stderr


def test_the_narrow_twin_differs_from_rcb_walker_only_in_sizes():
    def settings(name):
        with Experiment.read([f"gin_configs/{name}.gin"]) as experiment:
            return gin_files.values(experiment.maker.operative())

    real, twin = settings("rcb_walker"), settings("rcb_walker_narrow")
    assert real.keys() == twin.keys()
    widths = {"SAC.hidden", "DenseTransition.hidden", "RewardModel.hidden", "Encoder.convolutions"}
    others = {
        "Encoder.patch",
        "ControlEnv.image_size",
        "DenseTransition.members",
        "train.cpu_config",
    }
    assert {key for key in real if real[key] != twin[key]} == widths | others
    assert all(len(real[key]) == len(twin[key]) for key in widths)
    # Each convolution keeps its kernel and its stride.
    assert len({tuple(tuple(x[1:]) for x in s["Encoder.convolutions"]) for s in (real, twin)}) == 1


@pytest.mark.parametrize(
    ("task", "repeat"), [("walker_walk", 4), ("finger_spin", 4), ("cartpole_swingup", 8)]
)
def test_a_step_of_the_small_world_model_preset_lasts_as_long_in_every_task(task, repeat):
    files, bindings = ["gin_configs/world_model_walker_small.gin"], [f"ControlEnv.task = {task!r}"]
    with Experiment.read(files, bindings) as experiment:
        assert experiment.env.action_repeat == repeat


def test_clean_after_a_small_preset_gives_one_view_of_dm_controls_own_picture():
    files = ["gin_configs/world_model_walker_small.gin", "gin_configs/include/clean.gin"]
    with Experiment.read(files, ["ControlEnv.image_size = 84"]) as experiment:
        from dm_control import suite  # It must come after our choice of a renderer.

        observation = experiment.env.reset(seed=0)[0]
        physics = suite.load("walker", "walk").physics
        with physics.reset_context():
            physics.data.qpos[:] = observation["pose"]
        (view,) = observation["pixels"].astype(int)
        assert abs(view - physics.render(84, 84, camera_id=0)).mean() < 1
        physics.free()
