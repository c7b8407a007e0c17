"""Notices when TensorFlow cannot use a GPU, and finds out why."""

import logging
import os
import re
import subprocess
import sys
from pathlib import Path

import tensorflow as tf

from latentmdp.errors import RunError

# An allowance of the host's memory for CUDA's libraries, its pinned buffers and XLA's compiler.
HOST_BYTES = 6e9

_NVIDIA, _DISPLAY_CONTROLLER = "0x10de", "0x03"  # PCI's numbers for the vendor and the class.
_PROBE = "import tensorflow as tf; tf.config.list_physical_devices('GPU')"
_LOG_LINE = re.compile(r"^([IWEF])\d{4} .*?\] (.*)$", re.MULTILINE)
_ADVICE = "It needs NVIDIA's driver, and CUDA's libraries, which latentmdp's [cuda] extra installs."

log = logging.getLogger(__name__)


def require() -> None:
    """Fails a job that was given a GPU, sooner than let it train on the CPU."""
    if not tf.config.list_physical_devices("GPU"):
        raise RunError(f"This job asked for a GPU, but TensorFlow cannot use one. {_why()}")


def warn_if_unused() -> None:
    """Warns if there is an NVIDIA card that TensorFlow cannot use, unless it has been hidden."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1", "NoDevFiles")
    if not hidden and has_card() and not tf.config.list_physical_devices("GPU"):
        log.warning(
            "This machine has an NVIDIA card, but TensorFlow cannot use it, so training is on the "
            "CPU. If that is what you want, set CUDA_VISIBLE_DEVICES=-1. %s",
            _why(),
        )


def has_card(root: Path = Path("/")) -> bool:
    """Whether the driver offers an NVIDIA card, or one is plugged in without a driver."""
    return any(root.glob("dev/nvidia[0-9]*")) or any(
        vendor.read_text().strip() == _NVIDIA
        and vendor.with_name("class").read_text().startswith(_DISPLAY_CONTROLLER)
        for vendor in root.glob("sys/bus/pci/devices/*/vendor")
    )


def _why() -> str:
    """TensorFlow gives its reason only once, in a log that we silence, so a new process asks."""
    verbose = {"TF_CPP_MIN_LOG_LEVEL": "0", "TF_CPP_VMODULE": "dso_loader=1"}
    try:
        printed = subprocess.run(
            [sys.executable, "-c", _PROBE],
            env=os.environ | verbose,
            capture_output=True,
            timeout=120,
            check=False,
        ).stderr
    except subprocess.TimeoutExpired as timeout:  # A faulty driver can hang.
        printed = timeout.stderr or b""
    reasons = dict.fromkeys(
        text.partition("; LD_LIBRARY_PATH")[0]
        for level, text in _LOG_LINE.findall(printed.decode(errors="replace"))
        if level != "I" or text.startswith(("Could not", "Ignoring"))
    )
    said = "\n  ".join(["TensorFlow says:", *reasons]) if reasons else "TensorFlow gives no reason."
    return f"{_ADVICE} {said}"
