import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

from latentmdp.data.sampling import Sampler, partners
from latentmdp.spec import Needs, Spec
from latentmdp.storage.ring import Ring

SPEC = Spec((1, 1, 3), frame_stack=3, views=2, context_size=1, actions=1, discrete=False)


def rows(stream, lengths):
    """A pixel spells (stream, episode, step). Even episodes terminate; odd ones run out of time."""
    for episode, length in enumerate(lengths):
        for step in range(length + 1):
            yield {
                "pixels": np.tile(np.uint8([stream, episode, step]), (2, 1, 1, 1)),
                "context": np.float32([[episode], [-episode]]),
                "action": np.float32([step]),
                "reward": np.float32(step),
                "episode": episode,
                "step": step,
                "last": step == length,
                "terminal": step == length and episode % 2 == 0,
            }


def fill(lengths, ticks, size, block=1, recency=0):
    streams = [list(rows(stream, each))[:ticks] for stream, each in enumerate(lengths)]
    columns = [
        {name: np.stack([row[name] for row in tick]) for name in tick[0]}
        for tick in zip(*streams, strict=True)
    ]
    ring = Ring(size, columns[0])
    ring.allocate(ticks)
    for tick in columns:
        ring.add(tick)
    return ring, Sampler(ring, SPEC, len(lengths), block, recency=recency)


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_windows_never_cross_an_episode_or_the_write_position(seed, shared):
    rng = np.random.default_rng(seed)
    lengths, steps = rng.integers(1, 7, (2, 40)), int(rng.integers(1, 5))
    _, sampler = fill(lengths, ticks=rng.integers(8, 70), size=rng.integers(8, 30), block=2)
    window = sampler.sample(rng, 101, Needs(steps, 2, shared))
    for row in range(101):
        stream, episode, start = window.pixels[row, 2, 0, 0, 0].astype(int)
        end = lengths[stream, episode]
        times = np.arange(start - 2, start + steps + 1).clip(0, end)
        length = min(steps, end - start)
        assert length == window.length[row] >= 1
        assert_array_equal(window.pixels[row, :, 1, 0, 0], [[stream, episode, t] for t in times])
        assert_array_equal(window.action[row, :length, 0], times[3 : 3 + length])
        assert_array_equal(window.reward[row], [*times[3 : 3 + length], *[0] * (steps - length)])
        assert window.terminal[row] == (start + length == end and episode % 2 == 0)
        assert np.all(window.context[row, :, :, 0] == [episode, -episode])
        if shared:
            other = window.pixels[window.partner[row], 2, 0, 0, 0]
            assert (other[0], other[1] // 2) == (stream, episode // 2)


@pytest.mark.parametrize("shared", [False, True])
def test_transitions_are_drawn_uniformly(shared):
    _, sampler = fill([[1, 5, 2], [8, 1]], ticks=11, size=20)
    window = sampler.sample(np.random.default_rng(0), 40_000, Needs(shared_contexts=shared))
    # Rows of one group are correlated, so count one row of each.
    _, counts = np.unique(window.pixels[1::4, 2, 0, 0, 0], axis=0, return_counts=True)
    assert len(counts) == 8 + 9
    assert stats.chisquare(counts).pvalue > 0.01


@pytest.mark.parametrize(("recency", "shares"), [(1, [1, 3, 5, 7]), (2, [1, 7, 19, 37])])
def test_recent_transitions_are_drawn_more_often(recency, shares):
    _, sampler = fill([[9]], ticks=5, size=20, recency=recency)
    ticks = sampler.draw(np.random.default_rng(0), 40_000, Needs()).tick
    np.testing.assert_allclose(
        np.bincount(ticks) / 40_000, np.divide(shares, sum(shares)), atol=0.01
    )


def test_a_lost_life_ends_the_window_inside_an_episode():
    ring, sampler = fill([[9]], ticks=10, size=10)
    (_, _, columns), = ring.spans(0, 10**6)  # fmt: skip
    columns["terminal"][4] = True
    window = sampler.sample(np.random.default_rng(0), 200, Needs(steps=3))
    starts = window.pixels[:, 2, 0, 0, 0, 2]
    assert set(window.length[starts == 2]) == {2}
    assert window.terminal[starts == 2].all()
    assert set(window.length[starts == 4]) == {3}


def test_only_the_needed_views_are_copied():
    _, sampler = fill([[9]], ticks=10, size=10)
    assert sampler.sample(np.random.default_rng(0), 4, Needs()).pixels.shape == (4, 4, 1, 1, 1, 3)


def test_partners_are_a_permutation_without_fixed_points():
    assert_array_equal(partners(np.array([0, 0, 0, 1, 1])), [1, 2, 0, 4, 3])


def test_spans_rebuild_a_wrapped_ring():
    ring, sampler = fill([[3] * 9], ticks=27, size=10)
    copy, copy_sampler = fill([[1] * 9], ticks=10, size=10)
    spans = list(ring.spans(0, 4 * ring.tick_bytes))
    assert [span[:2] for span in spans] == [(17, 20), (20, 24), (24, 27)]
    for start, _, columns in spans:
        copy.restore(start, columns)
    a, b = (s.sample(np.random.default_rng(0), 50, Needs(2, 2)) for s in (sampler, copy_sampler))
    np.testing.assert_equal(a, b)
