import re

from latentmdp import sweep
from latentmdp.studies import jobs
from tests.helpers import ROOT, RUN

_FRAGILE = """
import gin, catch

@gin.configurable
class Fragile(catch.Catch):
    def __init__(self, level="sound"):
        super().__init__()
        self.level = level

    def step(self, action):
        if self.level == "broken":
            raise ArithmeticError("the floor gave way")
        return super().step(action)
"""


def test_a_failure_stops_nothing_and_finished_runs_are_not_redone(tmp_path, capsys):
    (tmp_path / "fragile.py").write_text(_FRAGILE)
    study = [
        f"Study.configs = [{str(ROOT / 'examples/catch.gin')!r}]",
        "Study.tasks = ['broken', 'sound']",
        "Study.task_binding = 'Fragile.level'",
        "Study.seeds = [4]",
        "Local.max_runs = 1",
        "train.env = @fragile.Fragile",
    ]
    (tmp_path / "study.gin").write_text("\n".join(study + RUN))
    root = tmp_path / "my study"
    command = [f"--gin_file={tmp_path / 'study.gin'}", f"--root_dir={root}"]
    assert sweep.main(command) == 1
    broken, sound = jobs.read(root)
    assert broken.status() == ("failed", "the floor gave way")
    assert (sound.status().state, sound.folder.summary()["seed"]) == ("finished", 4)

    capsys.readouterr()
    assert sweep.main([f"--root_dir={root}", "--status"]) == 0
    printed = capsys.readouterr().out
    assert "2 runs: 1 failed, 1 finished." in printed
    assert "ArithmeticError" in (root / re.search("Log: (.*)", printed)[1]).read_text()

    def files():
        return {path: path.stat().st_mtime_ns for path in root.glob("*/**/*")}

    before, command = files(), [*command, "--gin_param=Study.tasks = ['sound']"]
    assert sweep.main(command) == 0
    assert sweep.main([*command, "--gin_param=C51.n_step = 7"]) == 2
    assert "C51.n_step: 3 -> 7" in capsys.readouterr().err
    assert sweep.main([*command, "--gin_param=train.num_frames = 99", "--dry_run"]) == 0
    assert re.search("stopped +48/99", capsys.readouterr().out)
    assert files() == before


def test_a_jobs_state_follows_its_process(tmp_path):
    job = jobs.Job(tmp_path, "m/t/seed0", "m", "t", 0, frames=10, slurm_id="7_0")
    job.save()
    assert jobs.read(tmp_path) == [job]
    assert job.status({"7_0"}).state == "queued"
    assert "Slurm job ended before the run began" in job.status().cause
    with job.claimed():
        assert job.status({"7_0"}).state == "running"
    assert job.status({"7_0"}).state == "queued"
    assert "killed" in job.status().cause


def test_status_needs_a_study(tmp_path, capsys):
    assert sweep.main([f"--root_dir={tmp_path}", "--status"]) == 2
    assert "holds no study" in capsys.readouterr().err
