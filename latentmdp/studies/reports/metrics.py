"""What a report knows about the metrics that runs log."""

import re

# A report that was asked for no metric shows these too, where runs logged them.
BESIDE_THE_SCORE = ("eval/success", "probe/pose_r2", "probe/reward_r2", "latent/denoising_factor")
_LABELS = {
    "eval/return": "return in evaluation",
    "train/return": "return in training",
    "eval/success": "success rate in evaluation",
    "train/success": "success rate in training",
    "probe/position_r2": "R² of the position",
    "probe/pose_r2": "R² of the pose",
    "probe/reward_r2": "R² of the reward",
    "latent/denoising_factor": "denoising factor",
}


def label(metric: str) -> str:
    return _LABELS.get(metric, metric)


def is_return(metric: str) -> bool:
    return metric.startswith(("eval/return", "train/return"))


def direction(metric: str) -> int:
    """1 if more is better, −1 if less is, and 0 if that cannot be said."""
    if is_return(metric) or re.search(r"/success|_r2$|denoising_factor$|per_second$", metric):
        return 1
    return -1 if re.match(r"model/(reward_)?error_|perf/", metric) else 0
