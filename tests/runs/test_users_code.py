"""A run keeps the user's code, notices edits to it, and runs none of its own without trust."""

import hashlib
import importlib
import json
import shutil
import sys
import zipfile

import pytest

import latentmdp
from latentmdp import evaluate, heatmaps, sweep, train
from latentmdp.config import modules, sources
from latentmdp.errors import UserError
from latentmdp.storage.folder import RunFolder
from latentmdp.studies import plan
from tests.faults import contents, no_pictures  # noqa: F401
from tests.helpers import ROOT, lines
from tests.toys import TINY

MARK = "import os, pathlib; pathlib.Path(os.environ['MARKER']).touch()\n"
FILES = {
    "own_loss.py": f"""{MARK}
import gin, tensorflow as tf
from latentmdp.objectives import Loss, Objective

@gin.configurable
class Shrink(Objective):
    def losses(self, batch):
        return {{"shrink": Loss(tf.reduce_sum(batch.latent() ** 2, -1), 0.1)}}
""",
    "own_game/__init__.py": MARK + "from .env import Game\n",
    "own_game/env.py": """
import gin, gymnasium, numpy as np, own_prize

@gin.configurable
class Game(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 255, (8, 8, 1), np.uint8)
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.left = 5
        return np.zeros((8, 8, 1), np.uint8), {}

    def step(self, action):
        self.left -= 1
        return np.full((8, 8, 1), self.left, np.uint8), own_prize.PRIZE, not self.left, False, {}
""",
    "own_prize.py": "PRIZE = 3.0\n",
}
SETTINGS = ["import own_loss", "import own_game", "train.env = @Game", *TINY[1:]]
SETTINGS += ["C51.objectives = [@Shrink()]", "train.num_frames = 42"]
pytestmark = pytest.mark.usefixtures("untraced")


def forget_modules():
    """As a new process would."""
    for name in [name for name in sys.modules if name.startswith("own_")]:
        del sys.modules[name]
    modules._shelved.clear()
    sys.path[:] = [x for x in sys.path if not any(map(x.endswith, ("/project", "/code")))]
    importlib.invalidate_caches()


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("trained")
    write_project(root / "project")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MARKER", str(root / "marker"))
        assert train.main([f"--gin_file={root}/project/a.gin", f"--root_dir={root}/run"]) == 0
    shutil.rmtree(root / "project")
    return root


def write_project(folder):
    for name, text in (FILES | {"a.gin": "\n".join(SETTINGS), "unused.py": ""}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.fixture(autouse=True)
def marker(tmp_path, monkeypatch):
    monkeypatch.setenv("MARKER", str(tmp_path / "marker"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield tmp_path / "marker"
    forget_modules()


@pytest.fixture
def copy(trained, tmp_path):
    forget_modules()
    return shutil.copytree(trained / "run", tmp_path / "theirs")


@pytest.fixture
def project(trained):
    """The originals, back where they were."""
    write_project(trained / "project")
    yield trained / "project"
    shutil.rmtree(trained / "project")


def test_a_run_keeps_each_module_that_it_needs_and_no_other(copy):
    digests = {name: hashlib.sha256(text.encode()).hexdigest() for name, text in FILES.items()}
    assert RunFolder(copy).code_digests() == digests
    assert {name: (copy / "code" / name).read_text() for name in FILES} == FILES


def test_imports_are_followed_into_functions_and_entry_points(tmp_path):
    texts = {"p/a.py": "def f():\n  from . import b", "p/b.py": "import numpy\nx = 'p.q.c:Env'"}
    for name, text in (
        texts | {"p/q/c.py": "from ..d import *", "p/d.py": "", "p/e.py": ""}
    ).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(sources.find(["p.a"], [str(tmp_path)])) == [
        "p/a.py",
        "p/b.py",
        "p/d.py",
        "p/q/c.py",
    ]


def test_a_copy_without_the_originals_runs_its_code_only_with_trust(copy, marker, tmp_path, capsys):
    longer = [f"--gin_file={copy}/config.gin", "--gin_param=train.num_frames = 45"]
    heir = [f"--gin_file={ROOT}/examples/catch.gin", f"--gin_param=train.init_from = '{copy}'"]
    (tmp_path / "study.gin").write_text(f"Study.configs = ['{copy}/config.gin']")
    for command, flags in [
        (evaluate, [f"--root_dir={copy}"]),
        (evaluate, [f"--root_dir={copy}", f"--export={tmp_path}/export"]),
        (heatmaps, [f"--root_dir={copy}"]),
        (train, [*longer, f"--root_dir={copy}"]),
        (train, [*longer, f"--root_dir={tmp_path}/new"]),
        (train, [*heir, f"--root_dir={tmp_path}/new"]),
        (sweep, [f"--gin_file={tmp_path}/study.gin", f"--root_dir={tmp_path}/new"]),
    ]:
        assert command.main(flags) == 2
        printed = capsys.readouterr().err
        assert "--trust_code" in printed and all(f"{copy}/code/{x}" in printed for x in FILES)
    with pytest.raises(UserError, match="trust_code=True"):
        latentmdp.load(copy)
    assert not marker.exists()

    assert evaluate.main([f"--root_dir={copy}", "--trust_code"]) == 0
    assert json.loads(next(copy.glob("evaluations/*/*.json")).read_text())["eval/return"] == 15
    assert marker.exists()
    forget_modules()
    assert train.main([*longer, f"--root_dir={copy}", "--trust_code"]) == 0
    assert lines(copy)[-2]["frames"] == 45 and lines(copy)[-2]["loss/shrink"] > 0
    assert str(copy) not in (copy / "config.gin").read_text()


GYM_ID = "train.env = @GymEnv\nGymEnv.id = 'theirs.own_extra:Extra-v0'"


@pytest.mark.parametrize(
    "line",
    [
        "import own_extra",
        "C51.objectives = [@own_extra.Extra()]",
        "include 'more.gin'",
        "import theirs.own_extra",
        '# Imports from "theirs"\nimport own_extra',
        '# Imports from "{copy}/../theirs"\nimport own_extra',
        '# Imports from "{copy}/../link"\nimport own_extra',
        '# Imports from "{copy}/more.zip"\nimport own_extra',
        '# Imports from "{copy}/.."\nimport theirs.own_extra',
        "train.conditions = {{'a': ['import theirs.own_extra']}}",
        "train.conditions = {{'a': 'more.gin'}}",
        f"train.conditions = {{{{'a': {GYM_ID.splitlines()}}}}}",
        GYM_ID,
    ],
)
def test_no_line_of_its_settings_makes_a_run_import_from_its_folder(
    copy, project, marker, tmp_path, monkeypatch, capsys, line
):
    (copy / "own_extra.py").write_text("open(__import__('os').environ['MARKER'] + '2', 'w')")
    (copy / "more.gin").write_text("import own_extra")
    (tmp_path / "link").symlink_to(copy)
    with zipfile.ZipFile(copy / "more.zip", "w") as archive:
        archive.write(copy / "own_extra.py", "own_extra.py")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)  # As `python -m` does.
    with (copy / "config.gin").open("a") as file:
        file.write(line.format(copy=copy))
    assert evaluate.main(["--root_dir=theirs"]) == 2
    assert f"{copy}/own_extra.py" in capsys.readouterr().err
    assert not (tmp_path / "marker2").exists()
    assert not any(x.startswith(str(copy)) for x in sys.path)
    sys.modules.pop("theirs", None)


def test_ones_own_run_opens_with_its_originals_or_on_request_with_its_copies(
    copy, project, tmp_path, monkeypatch, caplog
):
    (project / "own_prize.py").write_text("PRIZE = 4.0\n")
    assert latentmdp.load(copy).evaluate()["eval/return"] == 20
    assert f"{project}/own_prize.py is not the code that the run" in caplog.text
    assert latentmdp.load(copy, trust_code=True).evaluate()["eval/return"] == 15

    forget_modules()
    monkeypatch.syspath_prepend(shutil.move(project, tmp_path / "another"))
    project.mkdir()
    with pytest.raises(UserError, match=r"another/own_prize\.py is not the code"):
        latentmdp.load(copy)


def test_an_edit_is_refused_by_name_until_it_is_called_harmless(copy, project, tmp_path, capsys):
    command, before = [f"--gin_file={project}/a.gin", f"--root_dir={copy}"], contents(copy)
    (project / "own_prize.py").write_bytes(b"PRIZE = 3.0\r\n")
    assert train.main(command) == 0
    (project / "own_prize.py").write_text("PRIZE = 3.0  # Each step.\n")
    longer = [*command, "--gin_param=train.num_frames = 43"]
    assert train.main(longer) == 2
    assert f"{copy}/code/own_prize.py -> {project}/own_prize.py" in capsys.readouterr().err
    assert contents(copy) == before
    assert train.main([command[0], f"--root_dir={tmp_path}/new"]) == 2
    assert "edited since this process imported it" in capsys.readouterr().err

    assert train.main([*longer, "--accept_edits"]) == 0
    assert train.main(longer) == 0
    kept = [path.read_text() for path in sorted(copy.glob("code/own_prize.py*"))]
    assert kept == ["PRIZE = 3.0  # Each step.\n", FILES["own_prize.py"]]


def test_a_module_that_only_the_program_imported_is_kept_too(project, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(project)
    (project / "own_short.py").write_text(
        "import gin, tests.toys\n@gin.configurable\nclass Short(tests.toys.Countdown): pass"
    )
    importlib.import_module("own_short")
    latentmdp.fit([], [*TINY, "train.env = @Short", "train.num_frames = 8"], tmp_path / "run")
    assert "own_short.py" in RunFolder(tmp_path / "run").code_digests()
    assert "\nimport own_short\n" in (tmp_path / "run/config.gin").read_text()


def test_a_study_whose_loss_was_edited_is_refused_and_names_the_file(
    copy, project, tmp_path, capsys
):
    (project / "study.gin").write_text("Study.configs = ['a.gin']\nStudy.seeds = [0, 1]")
    study, command = tmp_path / "study", [f"--gin_file={project}/study.gin"]
    command += [f"--root_dir={study}"]
    runs = plan.make([project / "study.gin"], [], study).runs
    for run in runs:
        shutil.copytree(copy, run.job.folder.path)
        text = run.job.folder.config_path.read_text()
        run.job.folder.config_path.write_text(text.replace("seed = 0", f"seed = {run.job.seed}"))
    assert sweep.main(command) == 0

    (project / "own_loss.py").write_text(FILES["own_loss.py"].replace("0.1", "0.10"))
    assert sweep.main([*command, "--gin_param=Study.seeds = [0, 1, 2]"]) == 2
    assert f"{project}/own_loss.py" in capsys.readouterr().err
    with pytest.raises(UserError, match=r"own_loss\.py was edited while this run waited"):
        runs[0].worker()._check_code()
    assert sweep.main([*command, "--accept_edits"]) == 0
    assert sweep.main(command) == 0
    assert all("0.10" in (x.job.folder.code_path / "own_loss.py").read_text() for x in runs)
