"""Checks that a study finishes when it is submitted from inside another Slurm job.

    tools/one-node-slurm .venv/bin/python -m benchmarks.slurm_under_srun

That job holds its core until the study has ended, so a run that inherited its CPU binding would
die. The two also ask for memory in ways that Slurm refuses together.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from latentmdp.studies import jobs, slurm

_SRUN = ["srun", "--ntasks=1", "--cpus-per-task=1", "--mem=2G", "--time=15"]
_STUDY = f"""
Study.configs = [{str(Path("examples/catch.gin").resolve())!r}]
Study.seeds = [0, 1]
train.num_frames = 48
train.warmup_frames = 24
train.batch_size = 4
train.eval_episodes = 0
"""


def main() -> None:
    if "SLURM_JOB_ID" not in os.environ:
        again = [*_SRUN, sys.executable, "-m", __spec__.name]
        sys.exit(subprocess.run(again, check=False).returncode)
    with tempfile.TemporaryDirectory() as folder:
        study, root = Path(folder, "study.gin"), Path(folder, "study")
        study.write_text(_STUDY, "utf-8")
        sweep = [sys.executable, "-m", "latentmdp.sweep", f"--root_dir={root}"]
        options = "--gin_param=Slurm.options = {'mem-per-cpu': '3G'}"
        subprocess.run([*sweep, f"--gin_file={study}", options, "--slurm"], check=True)
        while slurm.queued(root, jobs.read(root)):
            time.sleep(1)
        subprocess.run([*sweep, "--status"], check=True)
        for job in jobs.read(root):
            assert job.status().state == "finished", (root / str(job.log)).read_text("utf-8")
    print("The study was submitted from under srun, and finished.")


if __name__ == "__main__":
    main()
