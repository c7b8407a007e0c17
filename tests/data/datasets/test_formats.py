"""In every file here, a frame's brightness says which action and reward belong beside it."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from latentmdp.errors import UserError
from latentmdp.runs import launch, machine
from latentmdp.runs.experiment import Experiment
from latentmdp.spec import Needs
from tests import toys

COLLECTED = Path(__file__).parent / "counting-v0"
OFFLINE = [
    *(line for line in toys.TINY if "C51" not in line),
    "train.agent = @ModelLearner",
    "ModelLearner.encoder = @Encoder",
    "ModelLearner.objectives = [@DeepMDP()]",
    "DeepMDP.reward = @RewardModel()",
    "train.data = @Dataset()",
    "train.num_updates = 2",
]


def loaded(path, *bindings):
    with Experiment.read([], [*OFFLINE, f"Dataset.path = {str(path)!r}", *bindings]) as experiment:
        experiment.source.load()
    return experiment


def transitions(path, *bindings, measured=False):
    """Each distinct one: (the brightness of three frames, the action, the reward, terminal)."""
    source = loaded(path, *bindings).source
    sample = source.sample_to_measure if measured else source.sample
    window = sample(np.random.default_rng(0), 500, Needs())
    rows = [window.pixels[:, :, 0].mean((2, 3, 4)), window.action[:, 0], window.reward]
    return np.unique(np.column_stack([*rows, window.terminal]), axis=0)


def episode(number, channels_first=False):
    """Four steps. Only episode 0 ends in a terminal state."""
    level = 100 * number + 10 * np.arange(5)
    frames = level.astype(np.uint8)[:, None, None, None] * np.ones((8, 8, 3), np.uint8)
    return {
        "observation" if channels_first else "image": (
            frames.transpose(0, 3, 1, 2) if channels_first else frames
        ),
        "action": np.float32(level[:, None] / [200, -200]),
        "reward": np.float32(level + 1),
        "discount": np.float32(level != 40),
    }


def expected(numbers):
    return [
        [then - 10 - 10 * (t > 0), then - 10, then, then / 200, -then / 200, then + 1, then == 40]
        for e in numbers
        for t in range(4)
        for then in [100 * e + 10 * t + 10]
    ]


def write_hdf5(path, numbers=(0, 1), **changes):
    episodes = [episode(n, True) | {"step_type": [0, 1, 1, 1, 2]} for n in numbers]
    with h5py.File(path, "w") as file:
        file.update({k: np.concatenate([x[k] for x in episodes]) for k in episodes[0]} | changes)
    return path


def write_npz(folder, old=False, **changes):
    for number in range(2):
        arrays, step = episode(number), np.arange(5)
        arrays |= {"is_first": step == 0, "is_last": step == 4, "velocity": np.zeros((5, 9))}
        arrays |= {} if old else {"is_terminal": arrays["discount"] == 0}
        np.savez_compressed(folder / f"2026-{number}-5.npz", **arrays | (changes if number else {}))
    (folder / "._2026-0-5.npz").write_text("What a Mac leaves in an archive.")
    return folder


def test_v_d4rls_layout_is_read_from_a_file_or_a_folder(tmp_path):
    write_hdf5(tmp_path / "b.hdf5", [1])
    first = write_hdf5(tmp_path / "a.hdf5", [0, 0])
    np.testing.assert_allclose(transitions(first), expected([0]))
    np.testing.assert_allclose(transitions(tmp_path), expected([0, 1]))


@pytest.mark.parametrize("old", [False, True])
def test_dreamers_episodes_are_read_without_their_true_states(tmp_path, old):
    np.testing.assert_allclose(transitions(write_npz(tmp_path, old)), expected([0, 1]))
    assert loaded(tmp_path).agent.spec.context_size == 0
    assert loaded(tmp_path, "Observations.vectors = ['velocity']").agent.spec.context_size == 9


def test_dreamers_one_hot_actions_are_discrete(tmp_path):
    np.savez(tmp_path / "a.npz", **episode(0) | {"action": np.eye(4, dtype="f")[[0, 3, 2, 1, 3]]})
    assert transitions(tmp_path)[:, 3:7].argmax(1).tolist() == [3, 2, 1, 3]


@pytest.mark.parametrize("path", [COLLECTED, COLLECTED / "data", "counting-v0"])
def test_what_minaris_collector_wrote_is_read(path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(COLLECTED.parent))
    wanted = [
        [100 * e + 10 * x for x in (max(t - 1, 0), t, t + 1)]
        + [*np.eye(3)[(e + t) % 3], (e + t) % 3 + 1 + (t + 1) / 10, (e, t) == (0, 3)]
        for e in range(2)
        for t in range(4)
    ]
    np.testing.assert_allclose(transitions(path), wanted, rtol=1e-6)


def test_held_out_episodes_are_measured_on_and_never_trained_on(tmp_path):
    half = write_hdf5(tmp_path / "a.hdf5"), "Dataset.held_out = 0.5"
    np.testing.assert_allclose(transitions(*half), expected([0]))
    np.testing.assert_allclose(transitions(*half, measured=True), expected([1]))


def test_max_steps_reads_the_start(tmp_path):
    found = transitions(write_hdf5(tmp_path / "a.hdf5"), "Dataset.max_steps = 8")
    np.testing.assert_allclose(found, expected([0, 1])[:6])


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    return path


def minari_copy(folder, drop=None):
    data = shutil.copytree(COLLECTED, folder / "copy") / "data/main_data.hdf5"
    with h5py.File(data, "a") as file:
        if drop and isinstance(rows := file.pop(drop), h5py.Dataset):
            file[drop] = rows[:-1]
    return data


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x: cut(write_hdf5(x / "a.hdf5")), r"a\.hdf5 cannot be read"),
        (lambda x: write_hdf5(x / "a.hdf5", reward=np.ones(9)), r"a\.hdf5: it is ragged.*has 9"),
        (lambda x: cut(write_npz(x) / "2026-1-5.npz").parent, r"2026-1-5\.npz cannot be read"),
        (lambda x: write_npz(x, action=np.ones((4, 2))), r"2026-1-5\.npz: it is ragged"),
        (lambda x: write_npz(x, action=np.ones((5, 3))), r"2026-1-5\.npz: its actions have"),
        (lambda x: write_npz(x, image=np.ones((5, 9, 9, 3), "B")), r"1-5\.npz: `image` holds"),
        (lambda x: write_npz(x, reward=np.full(5, np.nan)), r"1-5\.npz: `reward` is nan"),
        (lambda x: cut(minari_copy(x)), r"main_data\.hdf5 cannot be read"),
        (lambda x: cut(minari_copy(x).with_name("metadata.json")), r"metadata\.json cannot be"),
        (lambda x: minari_copy(x, "episode_1/actions"), r"hdf5: it is ragged.*1/actions` has 3"),
        (lambda x: minari_copy(x, "episode_1"), r"main_data\.hdf5"),
        (lambda x: x, "holds no .hdf5 or .npz"),
        (lambda x: x / "absent", "no such file or folder"),
    ],
)
def test_a_bad_file_is_refused_by_name(tmp_path, spoil, message):
    with pytest.raises(UserError, match=message):
        loaded(spoil(tmp_path))


def test_a_dataset_larger_than_memory_is_refused_with_both_sizes(tmp_path, monkeypatch):
    with h5py.File(path := tmp_path / "huge.hdf5", "w") as file:  # Unwritten rows take no room.
        file.create_dataset("observation", (10**6, 3, 84, 84), np.uint8, chunks=True)
        for name, shape in {"action": (2,), "reward": (), "step_type": ()}.items():
            file.create_dataset(name, (10**6, *shape), np.float32, chunks=True)
    monkeypatch.setattr(machine, "free_memory", lambda: 8e9)
    with pytest.raises(UserError, match=r"21\.2 GB for its dataset.* 8\.0 GB is free.*max_steps"):
        launch.train([], [*OFFLINE, f"Dataset.path = {str(path)!r}"], tmp_path / "run")
    assert not (tmp_path / "run").exists()
