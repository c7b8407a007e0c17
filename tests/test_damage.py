"""Damages, removes or adds one file in a study's folder, and runs every command on it.

LATENTMDP_DAMAGE_CASES=100 runs more cases than CI has time for.
"""

import contextlib
import io
import json
import os
import random
import re
import shutil

import pytest

from latentmdp import evaluate, heatmaps, report, sweep, train
from latentmdp.runs import launch
from latentmdp.studies import jobs, local
from latentmdp.studies import launch as study_launch
from tests.faults import CATCH, QUICK, contents, flags, no_pictures  # noqa: F401

RUN = "runs/catch/*/seed0"
# The first few are the files that hold history, so that even a short list of cases has them all.
TARGETS = [
    *(f"{RUN}/{name}" for name in ("metrics.jsonl", "config.gin", "summary.json")),
    "jobs/*/*/seed0.json",
    f"{RUN}/checkpoints/checkpoint-*",
    f"{RUN}/checkpoints/replay-*",
    "**/*",
    "jobs/*/*/seed0.*",
    "report/*",
    f"{RUN}/*",
    "*",
]
CASES = int(os.environ.get("LATENTMDP_DAMAGE_CASES", 7))


def in_this_process(runs, *_):
    """Stands in for `local.run_all`, whose every run would import TensorFlow again."""
    for job in (run.job for run in runs):
        with job.claimed() as note:
            try:
                launch.train([job.file(".gin")], root_dir=job.folder.path)
                note("finished")
            except (ValueError, RuntimeError) as error:
                note(f"failed\n{error}")


def scores(path):
    stored = json.loads(path.read_bytes())
    return stored["frames"], stored["eval/return"]


def commands(root):
    """For each command: its function, its flags, and how to read the scores that it gave."""
    (run,) = root.glob(RUN)
    study, one = f"--root_dir={root}", f"--root_dir={run}"
    plan = [f"--gin_file={root.parent.parent / 'study.gin'}", study]
    longer = [f"--gin_file={CATCH}", one, *flags("train.num_frames = 1300")]
    return {
        "train": (train.main, longer, lambda _: scores(run / "summary.json")),
        "evaluate": (evaluate.main, [one], lambda _: scores(*run.glob("evaluations/*/*.json"))),
        "heatmaps": (heatmaps.main, [one], lambda _: (run / "heatmaps.png").exists()),
        "report": (report.main, [study], lambda _: (root / "report/scores.csv").read_bytes()),
        "sweep": (sweep.main, plan, lambda _: scores(run / "summary.json")),
        "status": (sweep.main, [study, "--status"], lambda printed: printed),
    }


def attempt(name, root):
    """The command's exit code, what it printed, and its scores. A traceback fails the test."""
    main, arguments, read = commands(root)[name]
    with (
        contextlib.redirect_stdout(io.StringIO()) as printed,
        contextlib.redirect_stderr(printed),
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr(local, "run_all", in_this_process)
        code = main(arguments)
    return code, printed.getvalue(), None if code else read(printed.getvalue())


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A finished study of two seeds, with its report."""
    place = tmp_path_factory.mktemp("damage")
    text = [f"Study.configs = [{str(CATCH)!r}]", "Study.seeds = [0, 1]", *QUICK]
    (place / "study.gin").write_text("\n".join(text))
    root = place / "whole" / "study"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(local, "run_all", in_this_process)
        assert sweep.main([f"--gin_file={place / 'study.gin'}", f"--root_dir={root}"]) == 0
    assert report.main([f"--root_dir={root}"]) == 0
    return root


def copy(root, name):
    return shutil.copytree(root, root.parent.parent / name / "study")


@pytest.fixture(scope="module")
def expected(study):
    results = {name: attempt(name, copy(study, name)) for name in commands(study)}
    assert [code for code, _, _ in results.values()] == [0] * 6
    return {name: result for name, (_, _, result) in results.items()}


def damage(path, rng):
    """Changes the file at `path`, or adds one like it. Returns what it did, and to which file."""
    data = path.read_bytes()
    at = rng.randrange(len(data) + 1)
    how = rng.choice(["remove", "empty", "cut", "garble", "append", "digit", "copy", "add"])
    if how in ("copy", "add"):
        forms = [f"{path.stem}-best{path.suffix}", f"{path.name}.bak", f".partial-my-{path.name}"]
        path = path.with_name(rng.choice(forms))
        path.write_bytes(data if how == "copy" else rng.randbytes(40))
    elif how == "remove":
        path.unlink()
    elif how == "digit" and (digits := list(re.finditer(rb"[1-8]", data))):
        at = rng.choice(digits).start()
        path.write_bytes(data[:at] + bytes([data[at] + 1]) + data[at + 1 :])
    else:
        garbled = data[:at] + rng.randbytes(8) + data[at + 8 :]
        changes = {"empty": b"", "cut": data[:at], "append": data + b'{"frames": 1\n'}
        path.write_bytes(changes.get(how, garbled))
    return how, path


@pytest.mark.parametrize("seed", range(CASES))
def test_each_command_works_or_names_the_file(study, expected, seed):
    rng, damaged = random.Random(seed), copy(study, str(seed))
    found = sorted(path for path in damaged.glob(TARGETS[seed % len(TARGETS)]) if path.is_file())
    how, path = damage(rng.choice(found), rng)
    for name, whole in expected.items():
        root = copy(damaged, f"{seed} {name}")
        code, printed, result = attempt(name, root)
        case = f"{name}, after '{how}' of {path.relative_to(damaged)}:\n{printed}"
        if how in ("copy", "add"):
            assert (code, result) == (0, whole), case
            assert (root / path.relative_to(damaged)).read_bytes() == path.read_bytes(), case
        elif (code, result) != (0, whole):
            assert path.name in printed, case
        if name in ("report", "status") and path.name != "report.html":
            assert code == 0, case
        shutil.rmtree(root)


def test_a_damaged_run_is_marked_and_the_rest_are_shown(study):
    root = copy(study, "marked")
    for pattern in ("jobs/*/*/seed0.json", "runs/*/*/seed0/config.gin"):
        (path,) = root.glob(pattern)
        whole = path.read_bytes()
        path.write_bytes(whole[: len(whole) // 2])
        before = contents(root / "runs")
        printed = attempt("status", root)[1]
        assert f"{path} is damaged" in printed
        assert "1 finished" in printed
        assert attempt("report", root)[2].splitlines()[1].split(b",")[2] == b"1"  # Of the seeds.
        assert "1 damaged" in (root / "report.html").read_text()
        # The sweep can write a record again, but not a run's settings.
        assert attempt("sweep", root)[0] == {".json": 0, ".gin": 1}[path.suffix]
        assert (path.read_bytes() == whole) == (path.suffix == ".json")
        assert contents(root / "runs") == before


def test_a_sweep_waits_for_a_run_that_an_earlier_one_left_going(study, monkeypatch):
    root = copy(study, "waits")
    job = jobs.read(root)[0]
    summary = (job.folder.path / "summary.json").rename(root / "summary")
    with contextlib.ExitStack() as running:
        running.enter_context(job.claimed())

        def finish(_):
            summary.rename(job.folder.path / "summary.json")
            running.close()

        monkeypatch.setattr(study_launch.time, "sleep", finish)
        code, printed, _ = attempt("sweep", root)
    assert code == 0
    assert "waiting for it" in printed
    assert "0 of 2 runs to start" in printed
    assert "2 runs: 2 finished." in printed
