import threading

from latentmdp.runs import launch
from latentmdp.runs.prefetch import Prefetcher
from latentmdp.spec import Window
from tests.helpers import lines, tiny


def test_a_batch_is_drawn_in_a_thread_from_the_replay_of_the_tick_that_asked():
    def sample(update):
        return Window(update, tick, threading.current_thread() is main, *[0] * 4)

    main, batches, seen = threading.current_thread(), Prefetcher(sample, 2, {}), []
    for tick, updates in enumerate([[0], [1, 2, 3], [], [4]]):
        seen += [batches.take(update)[:3] for update in updates]
        batches.settle()
        if tick == 1:
            batches = Prefetcher(sample, 2, batches.state())
    assert seen == [(0, 0, True), (1, 0, False), (2, 0, False), (3, 1, False), (4, 1, False)]


def test_a_run_that_prefetches_resumes_exactly_after_its_replay_has_wrapped(tmp_path):
    bindings = [*tiny("c51_atari"), "train.prefetch = 2", "train.replay_capacity = 12"]
    for folder, frames in (("broken", 70), ("broken", 140), ("whole", 140)):
        length = f"train.num_frames = {frames}"
        launch.train(["gin_configs/c51_atari.gin"], [*bindings, length], tmp_path / folder)
    assert lines(tmp_path / "broken") == lines(tmp_path / "whole")
    assert lines(tmp_path / "whole")[-1]["updates"] == 7
