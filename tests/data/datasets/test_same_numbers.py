"""Random environments give the same windows through every format as through online replay."""

import itertools

import h5py
import numpy as np
import pytest
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

from latentmdp import evaluate
from latentmdp.runs import launch
from latentmdp.runs.experiment import Experiment
from latentmdp.spec import Needs, Spec
from tests import helpers, toys
from tests.data.datasets.worlds import EPISODES, Random
from tests.faults import no_pictures  # noqa: F401

SAC = [line for line in toys.TINY if "C51" not in line]
SAC += ["train.agent = @SAC", "SAC.encoder = @Encoder", "SAC.hidden = (4,)"]


def windows(source):
    """Each distinct one. No two steps have the same reward."""
    window = source.sample(np.random.default_rng(0), 400, Needs(steps=3))._asdict()
    _, distinct = np.unique(window["reward"][:, 0], return_index=True)
    return {name: x[distinct] for name, x in window.items() if name not in ("partner", "weight")}


def joined(episodes):
    return {name: np.concatenate([x[name] for x in episodes]) for name in episodes[0]}


def as_dreamer(arrays, space):
    """Dreamer has actions from -1 to 1, or as one-hot rows."""
    action, later = arrays["action"], ~arrays["is_first"][:, None]
    if isinstance(space, spaces.Box):
        action = later * (2 * (action - space.low) / (space.high - space.low) - 1)
    elif isinstance(space, spaces.Discrete):
        action = later * np.eye(space.n, dtype=np.float32)[action - space.start]
    return arrays | {"action": action}


def write_v_d4rl(folder, episodes, env):
    arrays = joined(episodes)
    step_type = 1 - arrays.pop("is_first") + arrays.pop("is_last")
    discount = 1.0 - arrays.pop("is_terminal")
    with h5py.File(folder / "all.hdf5", "w") as file:
        file.update(arrays | {"step_type": step_type, "discount": discount})
    if isinstance(space := env.action_space, spaces.Box):
        return [f"Dataset.action_bounds = {(space.low.tolist(), space.high.tolist())}"]
    return []


def write_dreamer(folder, episodes, env):
    for number, arrays in enumerate(episodes):
        np.savez(folder / f"{number}.npz", **as_dreamer(arrays, env.action_space))
    return ["Dataset.action_bounds = (-1, 1)"]


def write_dreamer_v3(folder, episodes, env):
    """Two environments' streams, in chunks whose names are not in their order."""
    rng = np.random.default_rng(env.number)
    for stream in (episodes[:1], episodes[1:]):
        arrays = as_dreamer(joined(stream), env.action_space)
        rows = len(arrays["reward"])
        arrays |= {"action": np.roll(arrays["action"], -1, 0), "stepid": np.ones((rows, 20), "B")}
        arrays |= {"dyn/deter": rng.random((rows, 5)), "dyn/stoch": rng.random((rows, 8, 8))}
        ids = [rng.bytes(11).hex() for _ in range(0, rows + 4, 4)]
        for number, (own, successor) in enumerate(itertools.pairwise(ids)):
            chunk = {name: x[4 * number :][:4] for name, x in arrays.items()}
            name = f"20260101T000000F000000-{own}-{successor}-{len(chunk['reward'])}.npz"
            np.savez(folder / name, **chunk)
    return []


def write_minari(folder, episodes, env):
    space = env.observation_space
    storage = MinariStorage.new(folder / "data", space, env.action_space, jpeg_encoding=False)
    storage.update_metadata({"dataset_id": "random-v0", "minari_version": "0.5.4"})
    storage.update_episodes(
        EpisodeBuffer(
            observations=x["seen"] if "seen" in x else {name: x[name] for name in space},
            actions=x["action"][1:],
            rewards=x["reward"][1:],
            terminations=x["is_terminal"][1:],
            truncations=(x["is_last"] & ~x["is_terminal"])[1:],
        )
        for x in episodes
    )
    return []


@pytest.mark.parametrize("number", range(12))
def test_every_format_gives_the_windows_of_online_replay(number, tmp_path, monkeypatch, untraced):
    draw = Spec.random_actions  # Whoever plays takes the same action at the same step.
    monkeypatch.setattr(
        Spec, "random_actions", lambda spec, _, n: draw(spec, np.random.default_rng(Random.now), n)
    )
    steps = int(Random(number).lengths.sum())
    bindings = [*(toys.TINY if number % 2 else SAC), "import tests.data.datasets.worlds"]
    bindings += ["train.env = @Random", f"Random.number = {number}", "train.eval_episodes = 0"]
    bindings += ["train.num_frames = 200", "train.warmup_frames = 9000"]
    with Experiment.read([], bindings) as experiment:
        source = helpers.opened(experiment)
        for _ in range(2 * (steps + EPISODES)):
            source.start_tick(), source.finish_tick()
        online, env = windows(source), Random.latest
    assert len(online["reward"]) == steps
    assert set(online["terminal"]) == {False, True}

    launch.train([], [*bindings, f"train.num_frames = {steps}"], tmp_path / "run")
    flags = [f"--root_dir={tmp_path / 'run'}", f"--record={tmp_path / 'recording'}"]
    flags += ["--random_actions=1", f"--gin_param=train.eval_episodes = {EPISODES}"]
    assert evaluate.main(flags) == 0
    formats = {"run": [], "recording": []}
    episodes = [{k: np.array([row[k] for row in x]) for k in x[0]} for x in env.log[:EPISODES]]
    for write in (write_v_d4rl, write_dreamer, write_dreamer_v3, write_minari):
        (tmp_path / write.__name__).mkdir()
        formats[write.__name__] = write(tmp_path / write.__name__, episodes, env)

    bindings += ["train.data = @Dataset()", "train.num_updates = 1", "Dataset.held_out = 0"]
    for name, told in formats.items():
        path = f"Dataset.path = '{tmp_path / name}'"
        with Experiment.read([], [*bindings, path, *told]) as experiment:
            experiment.source.load()
        for field, found in windows(experiment.source).items():
            rounding = 1e-6 * (field == "action")  # They go through the environment's own scale.
            np.testing.assert_allclose(
                found, online[field], 0, rounding, err_msg=f"{name} {field}", strict=True
            )
