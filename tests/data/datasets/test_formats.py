"""In every file here, a frame's brightness says which action and reward belong beside it."""

import json
import shutil
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from latentmdp.data.datasets import minari_files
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
    whole = [f"Dataset.path = {str(path)!r}", "Dataset.held_out = 0"]
    with Experiment.read([], [*OFFLINE, *whole, *bindings]) as experiment:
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
        "action": np.float32((level * (level % 100 > 0))[:, None] / [200, -200]),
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
    assert loaded(tmp_path, "Observations.vectors = ['velocity']").agent.spec.vector_size == 9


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


def joined(*numbers):
    return {name: np.concatenate([episode(n)[name] for n in numbers]) for name in episode(0)}


def test_episodes_that_only_terminal_states_mark_are_told_apart(tmp_path):
    arrays = joined(0, 0, 1)
    np.savez(tmp_path / "discount.npz", **arrays)
    arrays["is_terminal"] = arrays.pop("discount") == 0
    np.savez(tmp_path / "flag.npz", **arrays)
    for path in tmp_path.iterdir():
        np.testing.assert_allclose(transitions(path), expected([0, 1]))


@pytest.mark.parametrize("dtype", [np.int64, np.int32, np.uint16])
def test_images_of_wide_integers_keep_their_brightness(tmp_path, dtype):
    arrays = episode(1)
    np.savez(tmp_path / "a.npz", **arrays | {"image": arrays["image"].astype(dtype)})
    np.testing.assert_allclose(transitions(tmp_path), expected([1]))
    np.savez(tmp_path / "a.npz", **arrays | {"image": 2 * arrays["image"].astype(dtype)})
    with pytest.raises(UserError, match=r"from 200 to 280.*Observations\.ranges"):
        loaded(tmp_path)
    clipped = transitions(tmp_path, "Observations.ranges = {'image': (0, 255)}")
    assert clipped[:, 2].tolist() == [220, 240, 255, 255]


@pytest.mark.parametrize(("channels", "frames", "axis"), [(3, 3, 1), (3, 2, 3), (1, 4, 1)])
def test_a_stack_along_the_channels_is_read_as_its_frames(tmp_path, channels, frames, axis):
    arrays, step = episode(0), np.arange(5)
    image = arrays.pop("image").repeat(2, 1).repeat(2, 2)[..., :channels]
    older = [image[(step - age).clip(0)] for age in reversed(range(frames))]
    np.savez(
        tmp_path / "a.npz",
        **arrays,
        observation=np.moveaxis(np.dstack([x.swapaxes(2, 3) for x in older]), 2, axis),
    )
    assert loaded(tmp_path).agent.spec.frame_shape == (16, 16, channels)
    np.testing.assert_allclose(transitions(tmp_path), expected([0]))


def test_the_first_dreamerv3s_chunks_are_read_without_unwritten_rows_or_earlier_copies(tmp_path):
    arrays, step = joined(0, 1), np.arange(10) % 5
    arrays |= {"is_first": step == 0, "is_last": step == 4, "reset": step == 4}
    arrays |= {"action": np.roll(arrays["action"], -1, 0), "id": np.ones((10, 16), np.uint8)}
    for own, successor, start, length in [("z", "0", 0, 3), ("z", "b", 0, 7), ("b", "0", 7, 3)]:
        rows = {name: np.full((7, *x.shape[1:]), 77, x.dtype) for name, x in arrays.items()}
        for name, x in rows.items():
            x[:length] = arrays[name][start : start + length]
        np.savez(tmp_path / f"20230101T000000F000000-{own * 22}-{successor * 22}-{length}", **rows)
    np.testing.assert_allclose(transitions(tmp_path), expected([0, 1]))
    assert loaded(tmp_path).interface.layout.left_out == ()
    assert (
        loaded(tmp_path).source.memory_bytes()
        == loaded(write_hdf5(tmp_path / "a.h5")).source.memory_bytes()
    )


def test_actions_whose_row_or_scale_is_in_doubt_need_a_binding(tmp_path):
    arrays = episode(1)
    np.savez(tmp_path / "a.npz", **arrays | {"action": 5 + 5 * np.roll(arrays["action"], -1, 0)})
    with pytest.raises(UserError, match=r"a\.npz: .*Dataset\.action_row"):
        loaded(tmp_path)
    with pytest.raises(UserError, match=r"from 1\.5 to 8\.5.*Dataset\.action_bounds"):
        loaded(tmp_path, "Dataset.action_row = 'after'")
    told = transitions(tmp_path, "Dataset.action_row = 'after'", "Dataset.action_bounds = (0, 10)")
    np.testing.assert_allclose(told, expected([1]), atol=1e-6)


def test_files_in_several_folders_are_read_only_as_a_pattern_says(tmp_path):
    (below := tmp_path / "set [1]/more").mkdir(parents=True)
    write_hdf5(below.parent / "a.hdf5", [0]), write_hdf5(below / "b.hdf5", [1])
    with pytest.raises(UserError, match="more") as refusal:
        loaded(below.parent)
    top, every = str(refusal.value).split("'")[-4::2]
    np.testing.assert_allclose(transitions(top), expected([0]))
    np.testing.assert_allclose(transitions(every), expected([0, 1]))


def test_arrays_that_are_not_read_do_not_matter(tmp_path):
    notes = {"info": np.array([{"a": 1}] * 5), "seed": np.array([3]), "task": np.array("walk")}
    np.savez(tmp_path / "a.npz", **episode(0), **notes)
    np.testing.assert_allclose(transitions(tmp_path), expected([0]))


def edited(folder, drop=(), **changes):
    """The Minari dataset in `folder`, with other metadata."""
    path = folder / "data/metadata.json"
    metadata = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({name: x for name, x in metadata.items() if name not in drop}))
    return folder


def test_minaris_plain_frames_from_before_jpeg_are_read(tmp_path):
    frames = [np.full((32, 32, 3), level, np.uint8) for level in (7, 9)]
    writer = minari_files.Writer(tmp_path / "a", toys.picture(32, 32, 3), spaces.Discrete(2), {})
    writer.add(minari_files.Episode(0, frames, [False] * 2, [1], [5.0]))
    old = edited(tmp_path / "a", ["jpeg_encoding", "latentmdp"], minari_version="0.5.2")
    assert transitions(old).tolist() == [[7, 7, 9, 0, 1, 5, 0]]


def test_minaris_arrow_format_names_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(UserError, match=r"needs pyarrow.*minari\[arrow\]"):
        loaded(edited(minari_copy(tmp_path).parents[1], data_format="arrow"))


@pytest.mark.parametrize("missing", ["action_space", "observation_space", None])
def test_opening_a_minari_dataset_runs_none_of_the_code_that_it_names(tmp_path, missing):
    spec = EnvSpec("Mine-v0", "os:mkdir", kwargs={"path": str(tmp_path / "ran")}).to_json()
    folder = edited(minari_copy(tmp_path).parents[1], [missing], env_spec=spec)
    if missing:
        with pytest.raises(UserError, match=f"no `{missing}`"):
            loaded(folder)
    else:
        assert loaded(folder).interface.task == "Mine-v0"
    assert not (tmp_path / "ran").exists()


def test_max_steps_reads_the_start(tmp_path):
    found = transitions(write_hdf5(tmp_path / "a.hdf5"), "Dataset.max_steps = 8")
    np.testing.assert_allclose(found, expected([0, 1])[:6])


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    return path


def lacking(folder, name, **more):
    arrays = {key: x for key, x in episode(1).items() if key != name}
    np.savez(write_npz(folder) / "2026-1-5.npz", **arrays, **more)
    return folder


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
        (lambda x: write_npz(x, action=np.zeros((5, 3))), r"2026-1-5\.npz: its actions have"),
        (lambda x: write_npz(x, image=np.ones((5, 9, 9, 3), "B")), r"1-5\.npz: `image` holds"),
        (lambda x: write_npz(x, reward=np.full(5, np.nan)), r"1-5\.npz: `reward` is nan"),
        (lambda x: lacking(x, "image"), r"1-5\.npz: it has no `image`"),
        (lambda x: write_npz(x, action=np.full(5, None)), r"1-5\.npz: its `action` holds object"),
        (lambda x: lacking(x, "discount", dones=np.ones(5)), r"1-5\.npz: it has `dones`"),
        (lambda x: write_npz(x, next_obs=np.ones(5)), r"1-5\.npz: it has `next_obs`"),
        (lambda x: write_npz(x, stepid=np.ones(5)), r"1-5\.npz: only one of it and"),
        (lambda x: (x / "a.npz").symlink_to("gone") or x, r"a\.npz cannot be read: No such"),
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
