"""Made-up studies and their records."""

import json


def study(folder, scores, **axes):
    """Writes a study file with these axes, and a record for each (method, task, seed) in `scores`.

    A score is the run's only evaluation, or a dict of what its record holds.
    """
    folder.mkdir(parents=True)
    lines = [f"Study.{name} = {values!r}" for name, values in axes.items()]
    folder.with_suffix(".gin").write_text("\n".join([*lines, "train.num_frames = 10"]))
    for (method, task, seed), score in scores.items():
        record = {"format": 1, "method": method, "task": task, "seed": seed}
        record |= score if isinstance(score, dict) else {"eval/return": score}
        (folder / f"{method}-{task}-{seed}.json").write_text(json.dumps(record))
    return folder
