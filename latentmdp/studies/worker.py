"""What submitit calls in a job's own process."""

import dataclasses
import os
import signal
import sys
from pathlib import Path

import submitit

from latentmdp import cli
from latentmdp.config import trust
from latentmdp.errors import StoppedError, UserError
from latentmdp.storage import files, kept_code
from latentmdp.studies.jobs import Job


@dataclasses.dataclass
class Worker(submitit.helpers.Checkpointable):
    """Starts or resumes a job's run. After a requeue, submitit simply calls it again."""

    job: Job
    import_folders: list[str]
    gpu: str | None = None  # None leaves the choice to the scheduler.
    needs_gpu: bool = False
    digests: dict[Path, str] | None = None  # Of the user's modules, when the study was checked.
    trust_code: bool = False

    def __call__(self) -> None:
        if self.gpu is not None:
            os.environ["CUDA_VISIBLE_DEVICES"] = self.gpu
        sys.path += self.import_folders
        # submitit ignores it. Until the run takes over the signal, there is nothing to save.
        signal.signal(signal.SIGTERM, _interrupt)
        code = cli.run(self._train)
        if code == 128 + signal.SIGUSR2:  # Slurm's warning. submitit's handler requeues the job.
            signal.raise_signal(signal.SIGUSR2)
        if code:
            sys.exit(code)

    def _train(self) -> None:
        with self.job.claimed() as note:
            try:
                self._launch()
            except (StoppedError, KeyboardInterrupt, SystemExit):
                note("stopped")
                raise
            except Exception as error:
                note(f"failed\n{cli.message(error) or type(error).__name__}")
                raise
            note("finished")

    def _launch(self) -> None:
        try:
            self._check_code()
            cli.load_tensorflow()
            from latentmdp.runs import gpus, launch

            if self.needs_gpu:
                gpus.require()
            with trust.granting(self.trust_code):
                launch.train([self.job.file(".gin")], root_dir=self.job.folder.path)
        finally:  # A sweep repeats its SIGTERM, which must not cut short the noting of the state.
            signal.signal(signal.SIGTERM, signal.SIG_IGN)

    def _check_code(self) -> None:
        for path, digest in (self.digests or {}).items():
            if kept_code.digest(files.read(path)) != digest:
                raise UserError(f"{path} was edited while this run waited. Run the sweep again.")


def _interrupt(number: int, _: object) -> None:
    signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt
