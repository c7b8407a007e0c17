"""What a study asks of Slurm or of this machine, against stand-ins for Slurm's commands."""

import os
import pickle
import signal

import pytest
import submitit

from latentmdp.errors import UserError
from latentmdp.runs import gpus
from latentmdp.studies import local, slurm
from latentmdp.studies.jobs import Job
from latentmdp.studies.plan import Plan, PlannedRun
from latentmdp.studies.settings import Local, Slurm
from latentmdp.studies.worker import Worker

GIB = 2**30


@pytest.fixture
def run(tmp_path):
    job = Job(tmp_path, "m/t/seed0", "m", "t", 0, frames=10)
    job.save()
    return PlannedRun(job, "", [], memory_bytes=2 * GIB, cuda_bytes=GIB)


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Puts a shell script on the PATH."""
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    def add(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    return add


@pytest.fixture
def submit(tmp_path, command, run):
    """Submits the run, and returns the options of its script and its worker."""
    command("srun", "")
    command("sbatch", f'cp "$1" {tmp_path}/script; env > {tmp_path}/env; echo Submitted job 7')

    def call(**settings):
        slurm.submit(Plan([run], 2, Local(), Slurm(**settings)), [run], tmp_path)
        lines = (tmp_path / "script").read_text().splitlines()
        options = [x.removeprefix("#SBATCH --") for x in lines if x.startswith("#SBATCH")]
        return options, pickle.loads((tmp_path / "logs/7_submitted.pkl").read_bytes()).function

    return call


@pytest.mark.parametrize(
    ("count", "theirs", "present", "absent", "needs_gpu"),
    [
        (0, {}, ["mem=2048M", "cpus-per-task=2", "requeue"], "gres", False),
        (1, {}, ["mem=3072M", "gres=gpu:1"], "partition", True),
        (0, {"mem-per-cpu": "4G"}, ["mem-per-cpu=4G"], "mem", False),
        (1, {"--mem_per_gpu": "9G"}, ["mem-per-gpu=9G"], "mem", True),
        (0, {"mem": False, "requeue": False}, [], "mem requeue", False),
        (0, {"no-requeue": True, "mem-per-cpu": False}, ["mem=2048M"], "requeue", False),
        (1, {"cpus-per-gpu": 8}, ["cpus-per-gpu=8"], "cpus-per-task", True),
        (0, {"cpus-per-task": 8, "job-name": "x"}, ["cpus-per-task=8", "job-name=x"], "", False),
        (1, {"gpus": "a100:1"}, ["gpus=a100:1"], "gres", True),
        (1, {"tres-per-task": "gres/gpu=1"}, [], "gres", True),
        (1, {"gres": "gpu:v100:1"}, ["gres=gpu:v100:1"], "", True),
        (1, {"gres": "scratch:10"}, ["gres=scratch:10,gpu:1"], "", True),
        (0, {"gres": "gpu"}, ["mem=3072M"], "", True),
        (1, {"gpus-per-node": 0}, ["mem=2048M"], "gres", False),
    ],
)
def test_the_users_options_win(submit, tmp_path, count, theirs, present, absent, needs_gpu):
    options, worker = submit(gpus=count, options=theirs)
    names = [option.partition("=")[0] for option in options]
    assert len(set(names)) == len(names)
    assert set(present) <= set(options) and not set(absent.split()) & set(names)
    assert worker.needs_gpu == needs_gpu
    step = (tmp_path / "script").read_text().partition("\nsrun ")[2].split()
    assert [x[2:] for x in step if "--cpus-" in x] == [x for x in options if "cpus-per-task" in x]


def test_the_array_is_the_studys_own(submit):
    with pytest.raises(UserError, match=r"set Slurm\.max_runs"):
        submit(options={"array": "0-9%2"})


def test_jobs_inherit_the_users_settings_but_not_the_job_that_submits(
    submit, tmp_path, monkeypatch
):
    of_job = ["SLURM_JOB_ID", "SLURM_CPU_BIND", "SLURM_MEM_PER_NODE", "CUDA_VISIBLE_DEVICES"]
    of_user = ["SLURM_CONF", "SBATCH_ACCOUNT"]
    for name in of_job + of_user:
        monkeypatch.setenv(name, "1")
    submit()
    inherited = (tmp_path / "env").read_text().splitlines()
    assert [name for name in of_job + of_user if f"{name}=1" in inherited] == of_user
    assert all(name in os.environ for name in of_job)


def test_only_this_studys_jobs_count_as_queued(tmp_path, command, run):
    run.job.slurm_id = "7_0"
    command("squeue", f"echo '7_0 {tmp_path}/logs/a b.sh'; echo '7_1 /elsewhere/logs/a.sh'")
    assert slurm.queued(tmp_path, [run.job]) == {"7_0"}
    command("squeue", "echo 'slurm_load_jobs error: Invalid job id specified' >&2; exit 1")
    assert slurm.queued(tmp_path, [run.job]) == set()


def test_a_local_run_on_a_gpu_leaves_room_for_cuda(run):
    running = [local.Started(run, "0", None)]
    assert local.Capacity(2, 5 * GIB, []).place(run, running) == ""
    assert local.Capacity(2, 5 * GIB, ["0", "1"]).place(run, running) is None
    assert local.Capacity(2, 6 * GIB, ["0", "1"]).place(run, running) == "1"


def test_a_local_job_that_dies_before_its_run_begins_has_failed(run, tmp_path, monkeypatch):
    monkeypatch.setattr(submitit.LocalExecutor, "_submitit_command_str", "false")
    local.run_all([run], local.Capacity(1, GIB, []), tmp_path)
    assert run.job.status() == ("failed", "Its process ended before the run began.")


def test_a_job_without_the_gpu_that_it_asked_for_fails_before_it_trains(run, monkeypatch):
    monkeypatch.setattr(gpus.tf.config, "list_physical_devices", lambda _: [])
    monkeypatch.setattr(gpus, "_why", lambda: "No driver.")
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    with pytest.raises(SystemExit, match="1"):
        Worker(run.job, [], needs_gpu=True)()
    state, cause = run.job.status()
    assert state == "failed" and cause.endswith("cannot use one. No driver.")
    assert not run.job.folder.path.exists()
