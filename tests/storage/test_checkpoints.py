import errno

import numpy as np
import pytest

from latentmdp.errors import RunError, UserError
from latentmdp.storage import checkpoints
from latentmdp.storage.checkpoints import Checkpoints
from latentmdp.storage.ring import Ring


class Saver:
    """Adds ticks that hold their own number to a ring of ten, and saves."""

    def __init__(self, folder):
        self.checkpoints, self.ring = Checkpoints(folder), Ring(10, {"x": np.zeros(1, int)})
        self.ring.allocate(10)

    def advance(self, ticks):
        for _ in range(ticks):
            self.ring.add({"x": [self.ring.stop]})
        self.checkpoints.save(self.ring.stop, {"loop": {"at": self.ring.stop}}, self.ring)
        return self


def load(folder):
    checkpoint = Checkpoints(folder).load()
    ticks = np.concatenate([rows["x"][:, 0] for _, rows in checkpoint.replay()])
    return int(checkpoint.group("loop")["at"]), ticks[-10:].tolist()


def test_only_new_replay_is_written_and_old_files_go(tmp_path):
    saver = Saver(tmp_path).advance(5)
    first = next(tmp_path.glob("replay-*"))
    identity = first.stat().st_ino, first.stat().st_mtime_ns
    saver.advance(5)
    assert (first.stat().st_ino, first.stat().st_mtime_ns) == identity
    for _ in range(20):
        saver.advance(5)
    assert [len(list(tmp_path.glob(f"{kind}-*"))) for kind in ("checkpoint", "replay")] == [2, 3]
    assert load(tmp_path) == (110, list(range(100, 110)))
    saver.advance(23)  # More than the ring holds.
    assert load(tmp_path) == (133, list(range(123, 133)))


@pytest.mark.parametrize("kind", ["checkpoint", "replay"])
def test_damage_anywhere_in_the_newest_files_never_gives_wrong_data(tmp_path, caplog, kind):
    Saver(tmp_path).advance(12).advance(4)
    newest = max(tmp_path.glob(f"{kind}-*"))
    whole = newest.read_bytes()
    flipped = [whole[:at] + bytes([whole[at] ^ 0x41]) + whole[at + 1 :] for at in range(len(whole))]
    for damaged in [*flipped, b"", whole[:-30]]:
        newest.write_bytes(damaged)
        # A byte that holds no data, such as a file's date, may change without harm.
        at, ticks = load(tmp_path)
        assert ticks == list(range(at - 10, at))
    assert at == 12
    assert f"{newest.name} is damaged" in caplog.text


def test_a_run_goes_on_from_the_older_checkpoint(tmp_path):
    Saver(tmp_path).advance(6).advance(3)
    max(tmp_path.glob("checkpoint-*")).write_bytes(b"")
    saver = Saver(tmp_path)
    for start, rows in saver.checkpoints.load().replay():
        saver.ring.restore(start, rows)
    saver.advance(2)
    assert load(tmp_path) == (8, list(range(8)))
    assert len(list(tmp_path.iterdir())) == 5  # Two of each kind, and the damaged one.


def test_with_no_whole_checkpoint_nothing_is_deleted(tmp_path):
    Saver(tmp_path).advance(3).advance(3)
    min(tmp_path.glob("replay-*")).unlink()
    with pytest.raises(RunError, match=r"No checkpoint .* is whole"):
        load(tmp_path)
    assert len(list(tmp_path.iterdir())) == 3


def test_a_full_disk_leaves_the_last_checkpoint_whole(tmp_path, monkeypatch):
    saver = Saver(tmp_path).advance(4)
    before = set(tmp_path.iterdir())

    def fill_up(path, **_):
        path.write_bytes(b"PK")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(np, "savez", fill_up)
    with pytest.raises(OSError, match="No space"):
        saver.advance(4)
    assert set(tmp_path.iterdir()) == before
    assert load(tmp_path) == (4, [0, 1, 2, 3])


def test_a_newer_format_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "FORMAT", 2)
        Saver(tmp_path).advance(1)
    with pytest.raises(UserError, match=r"format 2\. Upgrade"):
        load(tmp_path)
