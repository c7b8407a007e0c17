import re

import pytest

from latentmdp import config, sweep, train
from latentmdp.config import gin_files
from latentmdp.studies import local, plan
from latentmdp.studies.settings import Study
from tests.helpers import ROOT

STUDY = f"""
Study.configs = [{str(ROOT / "examples/catch.gin")!r}]
Study.seeds = [0]
"""
TASKS = "Study.task_binding = 'C51.encoder_loss'\nStudy.tasks = [all]\n"


def make(tmp_path, text, *parameters):
    (tmp_path / "study.gin").write_text(STUDY + text)
    return plan.make([tmp_path / "study.gin"], parameters, tmp_path / "out")


def test_a_study_is_the_product_of_its_axes(tmp_path):
    (tmp_path / "mine.gin").write_text("include 'gin_configs/deepmdp_atari.gin'")
    runs = make(
        tmp_path,
        """
SEEDS = [3, 1]
FRAMES = 500
Study.configs = {'C51': 'gin_configs/c51_atari.gin', 'mine': 'mine.gin'}
Study.bindings = ['C51.n_step = 2', 'C51.n_step = 5']
Study.tasks = ['Ms. Pac-Man']
Study.seeds = %SEEDS
train.num_frames = %FRAMES
DeepMDP.reward_weight = 7  # Only one of the configs builds it.
""",
        "Study.cpus = 3",
    ).runs
    keys = ["train.seed", "C51.n_step", "DeepMDP.reward_weight", "train.threads"]
    assert [tuple(map(gin_files.values(run.settings).get, keys)) for run in runs] == [
        (seed, steps, weight, 3) for seed in (3, 1) for weight in (None, 7) for steps in (2, 5)
    ]
    job = runs[3].job
    assert (job.method, job.task, job.frames) == ("mine, C51.n_step = 5", "ms_pacman", 500)
    assert not (tmp_path / "out").exists()


def test_each_game_of_a_study_has_settings_of_its_own(tmp_path):
    text = "Study.configs = ['gin_configs/c51_atari_small.gin']\nStudy.tasks = [pong, Q-bert]"
    runs = make(tmp_path, text).runs
    assert [run.job.task for run in runs] == ["pong", "qbert"]
    assert [gin_files.values(run.settings)["AtariEnv.game"] for run in runs] == ["pong", "Q-bert"]


def test_any_names_get_folders_of_their_own_inside_the_study(tmp_path):
    names = ["a", "A", "a b", "a/b", "../..", "", "é", "$(x)", "n" * 300]
    runs = make(tmp_path, f"Study.bindings = { {name: [] for name in names} }").runs
    assert len({run.job.name.lower() for run in runs}) == len(names)
    assert all(re.fullmatch(r"\w[\w-]{0,50}/[\w-]+/seed0", run.job.name) for run in runs)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Study.seeds = []", "Study.seeds is empty"),
        ("Study.seeds = [1, 1]", "Study.seeds has 1 twice"),
        ("Study.seeds = 3", "must be a list"),
        ("Study.seed = [1]", "Nearest: Study.seeds"),
        ("Study.configs = ['nope.gin']", "No gin file 'nope.gin'"),
        ("Study.tasks = ['a']", "needs Study.task_binding"),
        ("Study.bindings = ['C51.n_step = 0']", "C51.n_step must be"),
        ("Study.bindings = ['SAC.n_step = 2']", "never builds SAC"),
        ("SAC.n_step = 2", "never builds SAC"),
        ("train.seed = 2", "Bind Study.seeds"),
        ("Study.bindings = ['runs.settings.train.seed = 2']", "Bind Study.seeds"),
        (f"{TASKS}C51.encoder_loss = 'none'", "sets C51.encoder_loss itself. Bind Study.tasks"),
        (f"{TASKS}Study.bindings = ['C51.encoder_loss = none']", "Bind Study.tasks"),
        ("include 'gin_configs/smoke.gin'\nControlEnv.task = 'cheetah_run'", "Bind Study.tasks"),
        ("Study.configs = {'a': 'x.gin', 'a': 'y.gin'}", "line 4: The dict has the key 'a' twice"),
        ("Slurm.options = {'qos': 'a', 'qos': 'b'}", "the key 'qos' twice"),
        ("A = 'a'\nStudy.bindings = {%A: [], 'a': []}", "stand for the same value"),
        (
            "Study.configs = {'a': 'x', 'a, b': 'y'}\nStudy.bindings = {'b, c': [], 'c': []}",
            "the method 'a, b, c' twice",
        ),
        ("FRAMES = 3", "macro that is not used"),
        pytest.param(
            f"Study.seeds = {list(range(101))}\nStudy.tasks = {list(map(str, range(100)))}",
            "10,100 runs",
            id="too many runs",
        ),
        ("train.replay_capacity = 1e12\ntrain.num_frames = 1e12", "limit for a run is 4,000 GB"),
        ("C51.hidden = (1e9,)", "the limit is 1,000,000,000"),
        ("Study.configs = ['gin_configs/c51_atari.gin']\nStudy.tasks = ['pnog']", "Nearest: pong"),
        ("Study.configs = ['gin_configs/c51_atari.gin']\nStudy.tasks = ['pong', 'Pong']", "twice"),
    ],
)
def test_a_faulty_study_exits_2_before_anything_starts(tmp_path, capsys, text, cause):
    (tmp_path / "study.gin").write_text(STUDY + text)
    assert sweep.main([f"--gin_file={tmp_path}/study.gin", f"--root_dir={tmp_path}/out"]) == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_binding_that_holds_in_no_run_is_warned_of(tmp_path, caplog):
    text = "C51.n_step = 2\nC51.atoms = 5\ntrain.threads = 8\nStudy.bindings = ['C51.n_step = 3']"
    make(tmp_path, text)
    assert [message.partition(", line ")[2] for message in caplog.messages] == [
        "4: C51.n_step has no effect, since Study.bindings sets it again.",
        "6: train.threads is lowered to 1, to fit Study.cpus.",
    ]


def test_train_points_a_study_to_sweep(capsys):
    assert train.main(["--gin_file=gin_configs/smoke.gin"]) == 2
    assert "latentmdp.sweep" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("file", "runs"),
    [
        *{"control/fig5": 75, "control/fig6a": 15, "control/fig6bc": 25, "atari/fig6": 360}.items(),
        *{"atari/fig7": 60, "atari/fig8": 75, "atari/fig14": 60, "atari/fig15": 75}.items(),
        *{"atari/atari100k": 130, "atari/small/atari100k": 6}.items(),
    ],
)
def test_the_papers_studies_name_real_configs(file, runs):
    study: Study = config.Maker(config.read([f"{file}.gin"], root="Study")).make("Study")
    found = {gin_files.find(name) for name in study.configs.values()}
    assert len(found) * len(study.tasks) * len(study.seeds) == runs


def test_runs_wait_for_cores_memory_and_gpus():
    def places(capacity):
        run, running = plan.PlannedRun(None, "", [], memory_bytes=4), []
        while (gpu := capacity.place(run, running)) is not None:
            running.append(local.Started(run, gpu, None))
        return [started.gpu for started in running]

    assert places(local.Capacity(3, 100, [])) == [""] * 3
    assert places(local.Capacity(8, 11, [])) == [""] * 2
    assert places(local.Capacity(8, 1, [])) == [""]
    assert places(local.Capacity(8, 100, ["2", "5"] * 2)) == ["2", "5", "2", "5"]
