"""The loop of whichever version is on PYTHONPATH, for `benchmarks.rivals`.

    python own_loop.py CONFIG BINDING...

For each line that it reads, it trains for that many frames.
"""

import sys

from benchmarks.speed import _advance, _loop

if __name__ == "__main__":
    with _loop(*sys.argv[1:]) as loop:
        for line in sys.stdin:
            _advance(loop, int(line))
            print("done", flush=True)
