"""What makes two runs the same method, and two methods comparable."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from latentmdp.config.statements import Reference, leaves

Identity = Mapping[str, Any]

# These change what is measured when, or how the machine is used, but not what a score means.
INCIDENTAL = frozenset({
    "train.seed", "train.log_every", "train.checkpoint_every", "train.keep_weights",
    "train.eval_every", "train.eval_episodes", "train.eval_envs", "train.conditions",
    "train.num_workers", "train.worker_timeout", "train.threads", "train.xla", "train.prefetch",
    "train.replay_on_device", "train.updates_per_call", "train.cpu_config", "Encoder.bfloat16",
})  # fmt: skip
# These set how hard the test is. The other bindings of an environment are the method's to choose.
_TEST = frozenset({
    "train.num_frames", "train.num_updates", "train.eval_max_steps", "train.wrappers",
    "ControlEnv.angle_range", "ControlEnv.eval_angles", "ControlEnv.episode_frames",
    "ControlEnv.num_spheres", "ControlEnv.sphere_radius", "ControlEnv.sphere_speed",
    "ControlEnv.distractors", "ControlEnv.static_distractors",
    "AtariEnv.sticky_actions", "AtariEnv.episode_frames", "GymEnv.options", "Dataset.path",
    "condition",
})  # fmt: skip
_NAMED_DIFFERENCES = 2


def identity(settings: Mapping[str, Any], metric: str) -> dict[str, Any]:
    """All that runs must share to be averaged as one method. `settings` is without the task."""
    ignored = INCIDENTAL | ({"train.num_frames"} if settings.get("train.num_updates") else set())
    kept = {key: value for key, value in settings.items() if key not in ignored}
    for name, bindings in (settings.get("train.conditions") or {}).items():
        if metric.split("/", 2)[2:] == [name]:  # It is scored under that condition.
            kept["condition"] = bindings
    # Which probe scores a run on a dataset is not known until it has begun.
    return kept | {"score": "a probe" if metric.startswith("probe/") else metric}


def differing(identities: Sequence[Identity]) -> list[str]:
    """The keys that do not have one value in all."""
    keys = sorted({key for one in identities for key in one})
    return [k for k in keys if any(x.get(k, ...) != identities[0].get(k, ...) for x in identities)]


def unlike(identities: Sequence[Identity]) -> list[str]:
    """The bindings by which some of these methods had a longer or an easier test than others."""
    named = [value for one in identities for key, value in one.items() if key in _TEST]
    parts = {reference.name for reference in leaves(named, Reference)}
    return [k for k in differing(identities) if k in _TEST or k.rpartition(".")[0] in parts]


def suffixes(identities: Sequence[Identity]) -> list[str]:
    """For runs that share a name, what to add to each so that only the same method shares it."""
    if not (keys := differing(identities)):
        return [""] * len(identities)
    kinds = [tuple(_frozen(one.get(key, ...)) for key in keys) for one in identities]
    names = {
        kind: ", ".join(f"{key} = {one.get(key)}" for key in keys)
        for kind, one in zip(kinds, identities, strict=True)
    }
    # In a method's name, dollar signs would make a value into mathematics.
    readable = len(keys) <= _NAMED_DIFFERENCES and not any("$" in x for x in names.values())
    if not readable or len(set(names.values())) < len(names):
        names = {kind: f"settings {number}" for number, kind in enumerate(names, 1)}
    return [f" ({names[kind]})" for kind in kinds]


def _frozen(value: Any) -> Hashable:
    if isinstance(value, dict):
        return frozenset((key, _frozen(item)) for key, item in value.items())
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value
