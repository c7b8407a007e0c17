"""Quick runs of the Catch example, for tests of what goes wrong around a run."""

import signal
from pathlib import Path

import pytest
from matplotlib.figure import Figure

from latentmdp import train
from latentmdp.evaluation.pictures import curves, video
from latentmdp.storage.metrics import MetricsLog
from tests.helpers import ROOT

CATCH = ROOT / "examples/catch.gin"
# The warm-up never ends, which saves compiling an update. Each tick is four frames.
QUICK = [
    "train.num_frames = 1200",
    "train.warmup_frames = 9000",
    "train.checkpoint_every = 300",
    "train.log_every = 100",
    "train.eval_every = 400",
    "train.eval_episodes = 3",
]


def flags(*bindings):
    return [f"--gin_param={binding}" for binding in (*QUICK, *bindings)]


def run(folder, *bindings):
    """The exit code of the train command."""
    return train.main([f"--gin_file={CATCH}", f"--root_dir={folder}", *flags(*bindings)])


def stop_at(frames, folder, number=signal.SIGTERM):
    """Runs until it logs the line at `frames`, and then receives a signal."""
    write = MetricsLog.write

    def signalled(self, at, scalars):
        if at == frames:
            signal.raise_signal(number)
        return write(self, at, scalars)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(MetricsLog, "write", signalled)
        return run(folder)


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture(scope="module", autouse=True)
def no_pictures():
    """Drawing would take most of these tests' time."""

    def write(path):
        if isinstance(path, Path):
            path.write_bytes(b"a picture")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Figure, "savefig", lambda _, path, **__: write(path))
        patch.setattr(curves, "draw", lambda _, __, path, *___: write(path))
        patch.setattr(video, "write", lambda path, *_: write(path))
        yield
