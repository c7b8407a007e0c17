"""A run's history is never lost or misstated in silence, and other people's files stay."""

import csv
import errno
import fcntl
import json
import os
import platform
import shutil
import threading
import time
import types
from pathlib import Path

import psutil
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from latentmdp import report
from latentmdp.errors import UserError
from latentmdp.storage import locks
from latentmdp.storage.folder import RunFolder
from tests.faults import contents, no_pictures, run, stop_at  # noqa: F401
from tests.helpers import STORED, lines

LONGER = "train.num_frames = 1600"


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    root = tmp_path_factory.mktemp("originals")
    assert stop_at(900, root / "unfinished") == 143
    assert run(shutil.copytree(root / "unfinished", root / "finished")) == 0
    return root


@pytest.fixture
def unfinished(originals, tmp_path):
    return shutil.copytree(originals / "unfinished", tmp_path / "run")


@pytest.fixture
def finished(originals, tmp_path):
    return shutil.copytree(originals / "finished", tmp_path / "run")


def keep_lines(folder, keep):
    path = folder / "metrics.jsonl"
    path.write_text("".join(keep(path.read_text().splitlines(keepends=True))))


def reported(root):
    assert report.main([f"--root_dir={root}"]) == 0
    with (root / "report/runs.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["folder"]: row for row in csv.DictReader(file)}


def test_only_the_runs_own_files_are_resumed_from_or_deleted(finished, capsys):
    folder = finished / "checkpoints"
    early, part = folder / "checkpoint-000000000900.npz", min(folder.glob("replay-*"))
    for name in ("checkpoint-best.npz", "checkpoint-000000009999.npz", ".partial-notes.txt"):
        shutil.copy(early, folder / name)
    shutil.copy(part, folder / "replay-kept.npz")
    (folder / "checkpoint-000000000001.npz").write_text("mine")
    (finished / ".lock").write_text("mine")
    with tf.summary.create_file_writer(str(finished)).as_default(step=100):
        tf.summary.scalar("train/return", 77)
    shutil.copy(next(finished.glob("*.latentmdp")), finished / "events.out.tfevents.backup")
    patterns = (".lock", "*.v2", "*.backup", "*/*-[a-z]*.*", "*/*9999.npz", "*/*t-*0001.npz")
    theirs = {path: path.read_bytes() for pattern in patterns for path in finished.glob(pattern)}
    (leftover := folder / ".partial-checkpoint-000000001204.npz").touch()

    assert run(finished, LONGER) == 0
    assert "Resuming from checkpoint-000000001200.npz" in capsys.readouterr().err
    assert len(theirs) == 8
    assert {path: path.read_bytes() for path in theirs} == theirs
    assert not early.exists()
    assert not leftover.exists()


def test_the_last_releases_event_file_is_replaced(unfinished):
    next(unfinished.glob("events.out.*")).unlink()
    writer = tf.summary.create_file_writer(str(unfinished))
    for line in lines(unfinished):
        with writer.as_default(step=line["frames"]):
            tf.summary.scalar("updates", line.get("updates", 0))
    writer.close()
    assert run(unfinished) == 0
    events = EventAccumulator(str(unfinished), size_guidance={"tensors": 0}).Reload()
    assert [event.step for event in events.Tensors("updates")] == list(range(100, 1201, 100))


@pytest.mark.parametrize("gone", ["checkpoints", "checkpoints/*"])
def test_a_run_whose_checkpoints_are_gone_is_left_as_it_is(unfinished, capsys, gone):
    for path in unfinished.glob(gone):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    if gone == "checkpoints":  # The last release left no such mark.
        (unfinished / ".saved").unlink()
    else:  # Nothing in these lines shows that there was a checkpoint.
        keep_lines(unfinished, lambda lines: lines[:2])
    before = contents(unfinished)
    assert run(unfinished) == 2
    assert "checkpoints are gone" in capsys.readouterr().err
    assert contents(unfinished) == before


def test_a_run_killed_before_its_first_checkpoint_starts_again(unfinished, originals):
    shutil.rmtree(unfinished / "checkpoints")
    (unfinished / ".saved").unlink()
    keep_lines(unfinished, lambda lines: lines[:2])
    assert run(unfinished) == 0
    assert lines(unfinished) == lines(originals / "finished")


@pytest.mark.parametrize(
    ("keep", "gap"),
    [
        (lambda lines: [], "0 to 900"),
        (lambda lines: lines[:5], "400 to 900"),
        (lambda lines: lines[:1] + lines[3:], "100 to 400"),
    ],
)
def test_lost_lines_are_named_and_the_run_goes_on(unfinished, originals, capsys, keep, gap):
    keep_lines(unfinished, keep)
    assert run(unfinished) == 0
    assert f"Frames {gap} have no metrics" in capsys.readouterr().err
    whole = lines(originals / "finished")
    assert lines(unfinished) == keep(whole[:11]) + whole[11:]
    assert "lost lines before frame 900" in reported(unfinished)["."]["note"]


@pytest.mark.parametrize("keep", [10, -1])  # The second loses only the last evaluation.
def test_a_finished_run_with_cut_metrics_enters_no_mean(finished, originals, capsys, keep):
    keep_lines(finished, lambda lines: lines[:keep])
    shutil.copytree(originals / "finished", finished.parent / "whole")
    rows = reported(finished.parent)
    assert [rows[name]["state"] for name in ("run", "whole")] == ["damaged", "finished"]
    assert rows["run"]["score"] == ""
    assert f"{finished / 'metrics.jsonl'} is damaged" in rows["run"]["note"]

    (finished / "summary.json").unlink()  # As the note advises.
    assert run(finished) == 0
    assert lines(finished)[-1] == lines(originals / "finished")[-1]
    assert reported(finished)["."]["score"] == rows["whole"]["score"]


@pytest.mark.parametrize("name", ["metrics.jsonl", "config.gin", "summary.json"])
def test_a_cut_file_of_the_last_release_is_noticed(tmp_path, name):
    path = shutil.copytree(STORED / "sac", tmp_path / "run") / name
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 9 // 10])
    assert f"{path} is damaged" in reported(tmp_path)["run"]["note"]


def test_a_run_cannot_be_made_shorter_than_it_is(unfinished, capsys):
    before = contents(unfinished)
    assert run(unfinished, "train.num_frames = 300") == 2
    assert "already trained for 900 frames" in capsys.readouterr().err
    assert contents(unfinished) == before
    assert run(unfinished, "train.num_frames = 900") == 0


def test_a_malformed_line_is_named_and_the_summary_stays(finished, capsys):
    keep_lines(finished, lambda lines: [*lines, '{"frames": 12\n'])
    before = contents(finished)
    assert run(finished, LONGER) == 2
    assert f"{finished / 'metrics.jsonl'} is damaged: line 16 " in capsys.readouterr().err
    assert contents(finished) == before
    assert "line 16 " in reported(finished)["."]["note"]


@pytest.mark.parametrize("line", [[1], {"a": 1}, {"frames": "1"}, {"frames": 1, "a": None}])
def test_other_json_is_not_taken_for_metrics(tmp_path, line):
    (tmp_path / "metrics.jsonl").write_text(f'{{"frames": 1}}\n\n{json.dumps(line)}\n')
    with pytest.raises(UserError, match="line 3 is not"):
        RunFolder(tmp_path).lines()


@pytest.mark.parametrize("listed", [True, False])  # The last release kept no list.
def test_a_report_knows_its_own_files_without_its_page(finished, capsys, listed):
    reported(finished)
    (finished / "report.html").unlink()
    if not listed:
        (finished / "report/.written").unlink()
    (finished / "report/notes.csv").write_text("mine")
    assert reported(finished)["."]["state"] == "finished"
    assert (finished / "report.html").exists()
    assert (finished / "report/notes.csv").read_text() == "mine"


def test_a_report_does_not_overwrite_a_file_that_it_did_not_write(unfinished, capsys):
    reported(unfinished)  # No run is finished, so there is no interquartile mean.
    (unfinished / "report/iqm.csv").write_text("mine")
    assert run(unfinished) == 0
    assert report.main([f"--root_dir={unfinished}"]) == 2
    assert "iqm.csv is not from an earlier report" in capsys.readouterr().err
    assert (unfinished / "report/iqm.csv").read_text() == "mine"


def test_a_file_system_without_flock_trains_and_still_refuses_a_live_folder(
    unfinished, monkeypatch, capsys
):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", refuse)
    with RunFolder(unfinished).locked():
        assert locks.is_held(unfinished / ".lock")
        note = (unfinished / ".lock.owner").read_text()
        assert run(unfinished) == 2
    assert "Another process is training" in capsys.readouterr().err
    # A killed process leaves its note, and its id may go to another one.
    (unfinished / ".lock.owner").write_text(note.rpartition(" ")[0] + " 0.01\n")
    assert run(unfinished) == 0
    assert not locks.is_held(unfinished / ".lock")


@pytest.mark.parametrize("mounted", ["noflock", "localflock"])
def test_a_second_machine_is_refused_until_the_first_falls_silent(
    unfinished, monkeypatch, capsys, mounted
):
    def flock(*_):  # Either way, no machine's lock keeps another out.
        if mounted == "noflock":
            raise OSError(errno.ENOSYS, "Function not implemented")

    mount = types.SimpleNamespace(mountpoint=str(unfinished), opts=f"rw,{mounted}")
    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: [mount])
    note = unfinished / ".lock.owner"
    with RunFolder(unfinished).locked():
        left = note.read_text()
        monkeypatch.setattr(platform, "node", lambda: "second")
        assert run(unfinished) == 2
    assert f"{note} names it and its machine" in capsys.readouterr().err
    note.write_text(left)
    os.utime(note, (0, time.time() - locks.LEASE_SECONDS))
    assert run(unfinished) == 0


def test_a_live_process_renews_its_note(tmp_path, monkeypatch):
    renewed = threading.Event()
    monkeypatch.setattr(locks, "_flock", lambda *_: None)
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.1)
    monkeypatch.setattr(Path, "touch", lambda path: path.name == ".lock.owner" and renewed.set())
    with RunFolder(tmp_path).locked():
        assert renewed.wait(30)


def test_extending_a_run_says_that_its_schedules_stay(finished, capsys):
    assert run(finished, LONGER) == 0
    said = "from 1,200 to 1,600 frames. Any schedule keeps its own length: C51.epsilon_decay = "
    assert f"{said}(200, 8000).\n" in capsys.readouterr().err
