"""Made-up studies and their records."""

import json


def study(path, scores, **axes):
    """Writes a study file with these axes, and a record for each (method, task, seed) in `scores`.

    A score is the run's only evaluation, or a dict of what its record holds.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [f"Study.{name} = {values!r}" for name, values in axes.items()]
    path.with_suffix(".gin").write_text("\n".join([*lines, "train.num_frames = 10"]))
    with path.with_suffix(".jsonl").open("w") as file:
        for (method, task, seed), score in scores.items():
            record = {"format": 1, "method": method, "task": task, "seed": seed}
            record |= score if isinstance(score, dict) else {"eval/return": score}
            print(json.dumps(record), file=file)
    return path


def lose_a_run(path):
    path.write_text(path.read_text().partition("\n")[2])
