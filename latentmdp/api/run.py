"""Trained runs, from Python. Start with `latentmdp.load` or `latentmdp.fit`."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from latentmdp.api import export, inference
from latentmdp.api import state as states
from latentmdp.api.state import State
from latentmdp.config import trust
from latentmdp.data import frame_stack
from latentmdp.envs import graphics, slots
from latentmdp.errors import UserError
from latentmdp.runs import launch, lifecycle, opening
from latentmdp.storage.folder import Line, RunFolder

Memory = dict[str, np.ndarray]
_BINDINGS = "strings, such as 'train.seed = 1'"
_LACKING = {
    "act": "no policy",
    "predict": "no latent transition model",
    "plan": "no planner. Only a WorldModelAgent has one",
    "value": "no value of a latent. Only a WorldModelAgent has one",
}


class Rollout(NamedTuple):
    """What a latent model expects after each action."""

    latents: np.ndarray  # [steps, ..., *latent shape]
    rewards: np.ndarray | None  # [steps, ...], or None without a reward model


class Run:
    """A run's agent at one checkpoint. Actions are those of its environment's own space.

    Attributes:
        spec: The shapes that it was trained with.
        frames: How many it had been trained on.
        action_space: The environment's.
        root_dir: The run's folder.
        model: Its `WorldModel`, whose methods take and give tensors, with gradients.
    """

    @graphics.keeping_context()
    def __init__(self, path: Path, checkpoint: int | None = None, trust_code: bool = False) -> None:
        with trust.granting(trust_code):
            experiment, self.frames = opening.load(path, checkpoint)
        self.model, self._variables = experiment.agent.model, experiment.compiled.variables()
        self._trust_code = trust_code
        self.spec, self._played = experiment.agent.spec, experiment.played
        env, actions = experiment.env, experiment.played.actions
        self.action_space = env.action_space if env else actions.space
        self.root_dir, self._make_env = path.resolve(), experiment.make_env
        self._initial_memory = experiment.agent.initial_memory()
        self._call = experiment.maker.call
        with experiment:
            self._functions = inference.functions(experiment.agent, actions)
            known = slots.attribute(env, "known_context", None) if env else None
            self._contexts = {first: known(first) if known else None for first in (True, False)}

    @property
    def metrics(self) -> list[Line]:
        """Every line of the run's metrics, oldest first. `pandas.DataFrame` takes them."""
        return RunFolder(self.root_dir).verified_lines()

    @graphics.keeping_context()
    def evaluate(self, bindings: str | Iterable[str] = ()) -> dict[str, float]:
        """The scores of the weights as they are now, by their names in the metrics.

        `bindings` are those that the command `evaluate` takes. Nothing is written.
        """
        changes = _listed("bindings", bindings, str, _BINDINGS)
        with trust.granting(self._trust_code):
            experiment = opening.load(self.root_dir, changes=changes).experiment
        with experiment:
            for name, variable in experiment.compiled.variables().items():
                variable.assign(self._variables[name])
            experiment.check_environments()
            episodes = max(experiment.settings.eval_episodes, 1)
            scores = experiment.evaluator.run(
                experiment.compiled, self.frames, episodes, lambda: False
            )
        if not scores:
            raise UserError(
                f"The run in {self.root_dir} lacks a policy or an environment to score."
            )
        return scores.scalars

    def make_env(self, **changes: Any) -> gymnasium.Env:
        """The run's environment, with these arguments changed."""
        if not self._make_env:
            raise UserError(f"The run in {self.root_dir} has no environment, only a dataset.")
        return self._make_env(**changes)

    def observe(
        self, observation: Any, previous: State | None = None, context: ArrayLike | None = None
    ) -> State:
        """The state after one of the environment's observations, or after a plain frame.

        Args:
            observation: A plain frame is uint8, in the shape `spec.frame_shape`.
            previous: The state before it. None starts an episode.
            context: The numbers that the encoder reads beside the frame, in place of the
                observation's. A plain frame needs them unless the run's settings fix them.
        """
        if (frame := states.plain_frame(self._played.layout, observation)) is None:
            row = states.read(self._played.layout, observation)
            frame, context = row["pixels"], row["context"] if context is None else context
        frames, before = (None, None) if previous is None else states.as_state(previous)
        return State(
            frame_stack.push(frames, frame, self.spec.frame_stack),
            frame_stack.push_context(before, self._context(context, previous is None), self.spec),
        )

    def encode(self, state: State) -> np.ndarray:
        """The latent of each state."""
        return self._of_state("encode", state)

    def act(self, state: State) -> np.ndarray:
        """The policy's action in each state, without exploration.

        An agent that carries memory acts as at the start of an episode. Use `step` for those.
        """
        return self._of_state("act", state)

    def step(self, state: State, memory: Memory | None = None) -> tuple[np.ndarray, Memory]:
        """As `act`, with the memory that the agent carries to its next step.

        Pass the memory that the last step returned, or None at the start of an episode.
        """
        if "step" not in self._functions:
            return self.act(state), {}
        pixels, context, batch = self._checked(state)
        carried = {
            name: np.reshape(memory[name], (-1, *x.shape))
            if memory
            else np.stack([x] * len(pixels))
            for name, x in self._initial_memory.items()
        }
        first = np.full(len(pixels), not memory)
        results = self._call(self._functions["step"], pixels, context, first, carried)
        arrays = {name: _with_axes(x.numpy(), batch) for name, x in results.items()}
        return arrays.pop("action"), {k.removeprefix("memory/"): x for k, x in arrays.items()}

    def roll_out(self, latent: ArrayLike, actions: Sequence[ArrayLike] | np.ndarray) -> Rollout:
        """Follows the model's mean from `latent` [..., *shape], under `actions` [steps, ...]."""
        predict = self._function("predict")
        of_latent, of_action = predict.input_signature
        current, batch = _rows("latent", np.asarray(latent, np.float32), of_latent.shape[1:])
        taken = np.asarray(actions)
        shape = (*batch, *of_action.shape[1:])
        if taken.shape[1:] != shape or not taken.size or not taken.ndim:
            raise UserError(f"`actions` must have shape {('steps', *shape)}, not {taken.shape}.")
        low, high = self._played.actions.bounds
        if self.spec.discrete and (
            taken.dtype.kind not in "iu" or (taken.clip(low, high) != taken).any()
        ):
            raise UserError(f"`actions` must be integers in {self.action_space}.")
        steps = []
        for action in taken.astype(of_action.dtype.as_numpy_dtype):
            steps.append(self._call(predict, current, action.reshape(-1, *of_action.shape[1:])))
            current = steps[-1]["latent"]
        stacked = {
            name: np.reshape([step[name] for step in steps], (-1, *batch, *first.shape[1:]))
            for name, first in steps[0].items()
        }
        return Rollout(stacked["latent"], stacked.get("reward"))

    def plan(self, start: State | ArrayLike) -> np.ndarray:
        """The planner's actions [horizon, ...] from each state or latent, as `roll_out` takes them.

        The same call always gives the same plan.
        """
        actions, batch = self._of_latent("plan", start)
        return np.stack([_with_axes(step, batch) for step in actions.swapaxes(0, 1)])

    def value(self, start: State | ArrayLike) -> np.ndarray:
        """The discounted return that the critics expect from each state or latent."""
        return _with_axes(*self._of_latent("value", start))

    def export(self, path: str | Path) -> None:
        """Writes a SavedModel that needs only TensorFlow. docs/formats.md has its functions."""
        self._call(export.write, self._functions, Path(path).expanduser())

    def _context(self, given: ArrayLike | None, first: bool) -> np.ndarray:
        size = self.spec.newest_size
        known = self._contexts[first] if size else ()
        context = known if given is None else given
        if context is None or np.shape(context) != (size,):
            raise UserError(
                f"Beside a frame, this run reads {size} numbers, such as the camera's angle or the "
                "last actions. Give them as `context`."
            )
        return np.array(context, np.float32)

    def _function(self, name: str) -> Any:
        if name not in self._functions:
            raise UserError(f"The run in {self.root_dir} has {_LACKING[name]}.")
        return self._functions[name]

    def _of_state(self, name: str, state: State) -> np.ndarray:
        function = self._function(name)
        pixels, context, batch = self._checked(state)
        return _with_axes(self._call(function, pixels, context).numpy(), batch)

    def _of_latent(self, name: str, start: State | ArrayLike) -> tuple[np.ndarray, tuple[int, ...]]:
        """The function's rows, and the batch axes that `start` had."""
        function = self._function(name)
        is_state = states.holds_state(start)
        latent = self.encode(states.as_state(start)) if is_state else np.asarray(start, np.float32)
        rows, batch = _rows("latent", latent, function.input_signature[0].shape[1:])
        return self._call(function, rows).numpy(), batch

    def _checked(self, state: State) -> tuple[np.ndarray, np.ndarray, tuple[int, ...]]:
        """The pixels and the context with one batch axis, and the batch axes that they had."""
        spec, (pixels, context) = self.spec, states.as_state(state)
        if pixels.dtype != np.uint8:
            raise UserError(f"`pixels` must be uint8, not {pixels.dtype}.")
        pixels, batch = _rows("pixels", pixels, (spec.frame_stack, *spec.frame_shape))
        if context.shape != (shape := (*batch, spec.context_size)):
            raise UserError(f"`context` must have shape {shape}, not {context.shape}.")
        return pixels, context.reshape(len(pixels), spec.context_size), batch


def _with_axes(rows: np.ndarray, batch: tuple[int, ...]) -> np.ndarray:
    return rows.reshape((*batch, *rows.shape[1:]))[()]


@graphics.keeping_context()
def fit(
    gin_files: str | Path | Iterable[str | Path],
    bindings: str | Iterable[str],
    root_dir: str | Path | None,
    callbacks: lifecycle.Callback | Iterable[lifecycle.Callback],
    trust_code: bool,
    accept_edits: bool,
) -> Run:
    """See `latentmdp.fit`."""
    files = _listed("gin_files", gin_files, (str, os.PathLike), "paths")
    lines = _listed("bindings", bindings, str, _BINDINGS)
    functions = _listed("callbacks", callbacks, Callable, "functions")
    with trust.granting(trust_code):
        path, _ = launch.complete(files, lines, root_dir, False, functions, accept_edits)
    return Run(path, trust_code=trust_code)


def _listed(name: str, given: Any, kind: Any, wanted: str) -> list[Any]:
    """One item stands for a list of one."""
    items = list(given) if isinstance(given, Iterable) and not isinstance(given, kind) else [given]
    if isinstance(given, dict) or not all(isinstance(item, kind) for item in items):
        raise UserError(f"`{name}` must be a list of {wanted}, not {given!r}.")
    return items


def _rows(name: str, x: np.ndarray, shape: Sequence[int]) -> tuple[np.ndarray, tuple[int, ...]]:
    """`x` with one batch axis before `shape`, and the batch axes that it had."""
    if x.shape[-len(shape) :] != tuple(shape):
        raise UserError(f"The shape of `{name}` must end in {tuple(shape)}, but is {x.shape}.")
    return x.reshape(-1, *shape), x.shape[: -len(shape)]
