import subprocess

import pytest
import tensorflow as tf
from tensorflow.python.eager import context

from latentmdp.errors import RunError, UserError
from latentmdp.runs import gpus, machine

GB = 10**9
# What TensorFlow 2.22 prints on a machine without the driver.
_NO_DRIVER = b"""\
WARNING: All log messages before absl::InitializeLog() is called are written to STDERR
I0000 00:00:1798319433.923356    7519 port.cc:153] oneDNN custom operations are on.
I0000 00:00:1798319436.611040    7519 dso_loader.cc:73] Could not load dynamic library \
'libcuda.so.1'; dlerror: libcuda.so.1: cannot open shared object file; LD_LIBRARY_PATH: /lib64
E0000 00:00:1798319436.611135    7519 cuda_platform.cc:57] failed call to cuInit: UNKNOWN ERROR
=== Source Location Trace: ===
"""


def write(root, texts):
    for name, text in texts.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")


@pytest.mark.parametrize(
    "texts",
    [
        {
            "proc/self/cgroup": "0::/job",
            "sys/fs/cgroup/job/memory.max": "5000",
            "sys/fs/cgroup/job/memory.current": "4900",
            "sys/fs/cgroup/job/memory.stat": "shmem 50\nactive_file 3000\ninactive_file 700",
        },
        {
            "proc/self/cgroup": "4:memory:/",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": "5000",
            "sys/fs/cgroup/memory/memory.usage_in_bytes": "4900",
            "sys/fs/cgroup/memory/memory.stat": "total_active_file 3000\ntotal_inactive_file 700",
        },
    ],
)
def test_files_that_were_read_twice_still_count_as_free_memory(tmp_path, texts):
    write(tmp_path, texts)
    assert machine.free_memory(tmp_path) == 3800


@pytest.mark.parametrize(
    ("replay", "batch", "advice"),
    [
        (30, 1, "Lower train.replay_capacity or"),
        (1, 30, "Lower train.batch_size or"),
        (8800, 68, r"Neither would fit alone. Lower the size .*ControlEnv.image_size.* else both"),
    ],
)
def test_a_refusal_for_memory_names_what_would_help(monkeypatch, replay, batch, advice):
    monkeypatch.setattr(machine, "free_memory", lambda: 20 * GB)
    with pytest.raises(UserError, match=advice):
        machine.check_memory(replay * GB, batch * GB)


def test_only_a_run_that_no_machine_could_hold_is_impossible():
    machine.check_possible(1000 * GB, 68 * GB)
    with pytest.raises(UserError, match=r"86,000.0 GB for replay.* limit for a run is 4,000 GB"):
        machine.check_possible(86_000 * GB, GB)


def test_threads_stay_as_they_are_once_tensorflow_has_started(caplog):
    tf.zeros(1)
    assert machine.choose_device(threads=3)[0] == "CPU (1 thread)"
    assert "train.threads = 3 has no effect" in caplog.text


def test_a_gpu_on_which_tensorflow_has_started_is_used_as_it_is(monkeypatch):
    tf.zeros(1)
    gpu, started = tf.config.PhysicalDevice("/physical_device:GPU:0", "GPU"), context.context()
    for name in ("_physical_devices", "_visible_device_list"):
        monkeypatch.setattr(started, name, [*getattr(started, name), gpu])
    monkeypatch.setattr(started, "get_device_details", lambda _: {"device_name": "V100"})
    monkeypatch.setitem(started._memory_growth_map, gpu, None)
    with pytest.raises(RuntimeError, match="after being initialized"):
        tf.config.experimental.set_memory_growth(gpu, True)
    assert machine.choose_device(threads=0) == ("GPU (V100)", True)


@pytest.fixture
def no_driver(monkeypatch):
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda _: [])
    printed = subprocess.CompletedProcess([], 0, stderr=_NO_DRIVER)
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: printed)


def test_a_missing_gpu_comes_with_tensorflows_reason(no_driver):
    with pytest.raises(RunError, match="asked for a GPU") as failure:
        gpus.require()
    assert str(failure.value).split("\n  ")[1:] == [
        "Could not load dynamic library 'libcuda.so.1'; dlerror: libcuda.so.1: "
        "cannot open shared object file",
        "failed call to cuInit: UNKNOWN ERROR",
    ]


@pytest.mark.parametrize(
    ("card", "visible", "warns"), [(True, "0", True), (True, "", False), (False, "0", False)]
)
def test_a_card_that_goes_unused_is_mentioned(no_driver, monkeypatch, caplog, card, visible, warns):
    monkeypatch.setattr(gpus, "has_card", lambda: card)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    gpus.warn_if_unused()
    assert ("libcuda.so.1" in caplog.text) == warns


@pytest.mark.parametrize(
    ("vendor", "kind", "found"),
    [("0x10de", "0x030200", True), ("0x10de", "0x040300", False), ("0x8086", "0x030000", False)],
)
def test_a_card_is_found_with_or_without_its_driver(tmp_path, vendor, kind, found):
    write(tmp_path / "sys/bus/pci/devices/0000:01:00.0", {"vendor": vendor, "class": kind})
    assert gpus.has_card(tmp_path) == found
    write(tmp_path, {"dev/nvidia3": ""})
    assert gpus.has_card(tmp_path)
