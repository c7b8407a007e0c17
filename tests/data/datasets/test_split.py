import json
import shutil

import numpy as np
import pytest

from latentmdp.data.source import Saved
from latentmdp.errors import UserError
from latentmdp.spec import Needs
from tests.data.datasets.test_formats import episode, expected, loaded, transitions, write_hdf5

DEFAULT = "Dataset.held_out = None"


def write(folder, numbers):
    """An episode's rewards are its number."""
    for number in numbers:
        np.savez(folder / f"{number:03}.npz", **episode(0) | {"reward": np.full(5, number)})
    return folder


def sides(source):
    samples = (source.sample, source.sample_to_measure)
    return [set(f(np.random.default_rng(0), 4000, Needs()).reward.ravel()) for f in samples]


def test_a_tenth_is_held_out_and_no_change_to_the_folder_moves_an_episode(tmp_path, caplog):
    caplog.set_level("INFO")
    source = loaded(write(tmp_path, range(20, 120)), DEFAULT).source
    trained, held = sides(source)
    assert (trained | held, trained & held) == (set(range(20, 120)), set())
    assert 4 <= len(held) <= 16
    assert "400 steps in 100 episodes from 100 files, 020.npz to 119.npz" in caplog.text
    assert f"trains on {len(trained)}, and measures on the other {len(held)}" in caplog.text
    stored = json.loads(source.state()["files"])
    assert {int(name[:3]) for name, x in stored.items() if x["held_out"] == [0]} == held

    write(tmp_path, range(3))
    (tmp_path / "020.npz").rename(tmp_path / "last.npz")
    shutil.copy(tmp_path / f"{max(held):03.0f}.npz", tmp_path / "a copy.npz")
    later = loaded(tmp_path, DEFAULT, "train.seed = 1").source
    assert [side - {0, 1, 2} for side in sides(later)] == [trained, held]
    saved = Saved({name: np.array(x) for name, x in source.state().items()}, [])
    with pytest.raises(UserError, match=r"new: 5 files, 000\.npz to last\.npz; gone: 020\.npz"):
        later.open(None, saved)


@pytest.mark.parametrize("share", [None, 0.5])
@pytest.mark.parametrize("first", range(0, 8, 2))
def test_of_two_episodes_one_is_held_out(tmp_path, share, first):
    source = loaded(write(tmp_path, [first, first + 1]), f"Dataset.held_out = {share}").source
    assert sorted(map(list, sides(source))) == [[first], [first + 1]]


def test_one_episode_is_never_called_held_out(tmp_path, caplog):
    caplog.set_level("INFO")
    assert sides(loaded(write(tmp_path, [3]), DEFAULT).source) == [{3}, {3}]
    assert "None is held out" in caplog.text
    with pytest.raises(UserError, match=r"none is left for Dataset\.held_out"):
        loaded(tmp_path, "Dataset.held_out = 0.1")


def test_a_split_in_order_is_that_of_version_0_3(tmp_path):
    half = write_hdf5(tmp_path / "a.hdf5"), "Dataset.held_out = 0.5", "Dataset.split = 'order'"
    np.testing.assert_allclose(transitions(*half), expected([0]))
    np.testing.assert_allclose(transitions(*half, measured=True), expected([1]))
    assert loaded(*half).source.state()["checksum"] == 802803595  # What its runs stored.
