"""What submitit calls in a job's own process."""

import dataclasses
import os
import signal
import sys

import submitit

from latentmdp import cli
from latentmdp.errors import StoppedError
from latentmdp.studies.jobs import Job


@dataclasses.dataclass
class Worker(submitit.helpers.Checkpointable):
    """Starts or resumes a job's run. After a requeue, submitit simply calls it again."""

    job: Job
    import_folders: list[str]
    gpu: str | None = None  # None leaves the choice to the scheduler.

    def __call__(self) -> None:
        if self.gpu is not None:
            os.environ["CUDA_VISIBLE_DEVICES"] = self.gpu
        sys.path += self.import_folders
        # submitit ignores it. Until the run takes over the signal, there is nothing to save.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        code = cli.run(self._train)
        if code == 128 + signal.SIGUSR2:  # Slurm's warning. submitit's handler requeues the job.
            signal.raise_signal(signal.SIGUSR2)
        if code:
            sys.exit(code)

    def _train(self) -> None:
        with self.job.claimed() as note:
            try:
                cli.load_tensorflow()
                from latentmdp.runs import launch

                launch.train([self.job.file(".gin")], root_dir=self.job.folder.path)
            except (StoppedError, KeyboardInterrupt, SystemExit):
                note("stopped")
                raise
            except Exception as error:
                note(f"failed\n{cli.message(error) or type(error).__name__}")
                raise
            note("finished")
