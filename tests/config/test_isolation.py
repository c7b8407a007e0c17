"""Several runs in one process, beside the program's own use of gin."""

import pickle
import subprocess
import sys
from concurrent import futures

import gin
import numpy as np
import pytest

import latentmdp
from latentmdp import config
from latentmdp.errors import UserError
from latentmdp.runs.experiment import Experiment
from latentmdp.storage.checkpoints import Checkpoints
from tests.helpers import ROOT, RUN

GAME = """
import enum, gin, catch, shades

Kind = gin.constants_from_enum(enum.Enum("Kind", "PLAIN"), module=__name__)
gin.constant("BOARD", {size})

@gin.configurable
def bonus(amount=0):
    return amount

@gin.configurable
class Game(catch.Catch):
    def __init__(self, kind=None):
        super().__init__()
        self.kind, self.shade, self.first_bonus = kind, shades.SHADE, bonus()

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, bonus(), *rest
"""
SETTINGS = """
include {catch!r}
import {module}
train.env = @Game
Game.kind = %Kind.PLAIN
Catch.size = %BOARD
bonus.amount = {size}
"""


def project(folder, size, module="game"):
    """Every project has the same names for its modules, classes and constants."""
    folder.mkdir()
    (folder / f"{module}.py").write_text(GAME.format(size=size))
    (folder / "shades.py").write_text(f"SHADE = {10 * size}")
    catch = str(ROOT / "examples/catch.gin")
    (folder / "a.gin").write_text(SETTINGS.format(catch=catch, module=module, size=size))
    return folder / "a.gin"


def facts(env):
    env.reset(seed=0)
    return env.size, env.shade, env.first_bonus, env.step(0)[1], env.kind.name


def test_modules_classes_and_constants_of_the_same_name_stay_apart(tmp_path):
    files = {4: project(tmp_path / "a", 4), 5: project(tmp_path / "b", 5)}
    files[6] = project(tmp_path / "c", 6, module="other_game")
    recipes = [(size, Experiment.read([files[size]]).make_env) for size in (4, 5, 6, 4, 5)]
    for size, make_env in recipes:
        assert facts(make_env()) == (size, 10 * size, size, size, "PLAIN")
    code = "import pickle, sys; env = pickle.load(sys.stdin.buffer)(); env.reset(); "
    code += "print(env.size, env.shade, env.step(0)[1])"
    # Without the encoder's module, which would load TensorFlow there.
    text = (ROOT / "examples/catch.gin").read_text().replace("import flat_encoder", "")
    (tmp_path / "b/catch.py").write_text((ROOT / "examples/catch.py").read_text())
    (tmp_path / "b/catch.gin").write_text(text.replace("@FlatEncoder", "@Encoder"))
    files[5].write_text(SETTINGS.format(catch="catch.gin", module="game", size=5))
    sent = pickle.dumps(Experiment.read([files[5]]).make_env)
    assert subprocess.check_output([sys.executable, "-c", code], input=sent) == b"5 50 5\n"


def test_scopes_singletons_and_a_modules_own_bindings_work_as_in_gin(tmp_path):
    (tmp_path / "parts.py").write_text(
        "import gin\n"
        "@gin.register\n"
        "class Part:\n"
        "    def __init__(self, width: int = 1, depth=1): self.sizes = width, depth\n"
        "@gin.configurable\n"
        "def whole(parts=gin.REQUIRED, kind=None):\n"
        "    return parts, kind, gin.query_parameter('Part.width')\n"
        "gin.bind_parameter('Part.depth', 7)\n"
    )
    (tmp_path / "a.gin").write_text(
        "import parts\nWIDE = 3\nPart.width = 2\nwide/Part.width = %WIDE\nwhole.kind = @wide/Part\n"
        "whole.parts = [@Part(), @wide/Part(), @one/singleton(), @one/singleton()]\n"
        "one/singleton.constructor = @Part"
    )
    given = config.read([tmp_path / "a.gin"], root="whole")
    maker = config.Maker(given)
    parts, kind, width = maker.make("whole")
    assert [part.sizes for part in parts] == [(2, 7), (3, 7), (2, 7), (2, 7)]
    assert parts[2] is parts[3] is not config.Maker(given).make("whole")[0][2]
    assert (maker.call(kind).sizes, width, maker.unused()) == ((3, 7), 2, [])
    with pytest.raises(UserError, match=r'no type that says.*"Part.depth = True"'):
        config.read([tmp_path / "a.gin"], ["Part.depth=true"], root="whole")


def test_two_threads_fit_at_once_and_leave_the_programs_gin_alone(tmp_path):
    @gin.configurable("train", module="program")
    def own(steps=0):
        return steps

    def fit(size, name, callbacks=()):
        bindings = [*RUN, "train.num_frames = 96", "train.num_envs = 1", f"train.seed = {size}"]
        return latentmdp.fit(files[size], bindings, tmp_path / name, callbacks)

    def weights(name):
        return Checkpoints(tmp_path / name / "checkpoints").load().group("agent")

    files = {size: project(tmp_path / str(size), size) for size in (4, 5)}
    config.read([files[4]])
    gin.parse_config(["program.train.steps = 9", "C51.atoms = 3"])
    gin.finalize()
    try:
        before, seen = gin.config_str(), []

        def stop(line):
            seen.append(line["frames"])
            return line["frames"] >= 48

        with futures.ThreadPoolExecutor(2) as threads:
            jobs = threads.submit(fit, 4, "a", [stop]), threads.submit(fit, 5, "b")
            stopped, finished = (job.result() for job in jobs)
        assert (gin.config_str(), gin.config_is_locked(), own()) == (before, True, 9)
        assert "C51" not in gin.operative_config_str()
    finally:
        gin.clear_config()
    assert (seen, stopped.frames, finished.frames) == ([16, 32, 48], 48, 96)
    assert not (stopped.root_dir / "summary.json").exists()
    assert [facts(run.make_env())[:4] for run in (stopped, finished)] == [
        (4, 40, 4, 4),
        (5, 50, 5, 5),
    ]
    fit(5, "alone")
    np.testing.assert_equal(weights("b"), weights("alone"))


def test_fit_names_an_argument_of_the_wrong_kind():
    with pytest.raises(UserError, match="`bindings` must be a list of strings"):
        latentmdp.fit("examples/catch.gin", {"train.seed": 1})
