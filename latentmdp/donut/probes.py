"""Measures a DonutWorld model against the true world, on states that it did not train on."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from latentmdp import seeds
from latentmdp.agents import Agent
from latentmdp.agents.compiled import CompiledAgent
from latentmdp.core import lipschitz
from latentmdp.donut import geometry
from latentmdp.envs import donut
from latentmdp.envs.donut import DonutWorld, States
from latentmdp.evaluation.evaluator import Evaluator, Scores

_SETS, _PLACES = 4, 1000
_TRAJECTORIES, _STEPS = 128, 64  # 0.9⁶⁴ is 0.001.
_SPREAD_STATES, _SPREAD_DRAWS = 256, 32


class Probes(Evaluator):
    """docs/donutworld.md defines each figure."""

    runs_at_start = True

    def __init__(self, env: DonutWorld, agent: Agent, seed: int = 0) -> None:
        self._env, self._discount, self._seed = env, agent.discount, seed
        self._model = model = agent.model
        self._encode = tf.function(
            lambda pixels: model.encoder(pixels, tf.zeros([tf.shape(pixels)[0], 0])).latent,
            input_signature=[tf.TensorSpec([None, 1, env.size, env.size, 1], tf.uint8)],
            autograph=False,
        )
        self._roll_out = tf.function(self._traced_roll_out, autograph=False)

    def run(
        self, agent: CompiledAgent, frames: int, episodes: int, cancelled: Callable[[], bool]
    ) -> Scores:
        return Scores(self.measure(seeds.generator(self._seed, "probes")))

    def encode(self, states: States) -> np.ndarray:
        """Latents [..., dim]."""
        images = self._env.observe(states)
        latent = self._encode(images.reshape(-1, 1, *images.shape[-3:])).numpy()
        return latent.reshape(*images.shape[:-3], -1)

    def measure(self, rng: np.random.Generator) -> dict[str, float]:
        env, places = self._env, self._env.sample_states(rng, _SETS * _PLACES).position
        pixels = donut.cells(States(places, np.array(0)), donut.TRACK_PIXELS)
        latents = np.stack([self.encode(States(places, np.array(t))) for t in range(env.tracks)])
        latent = latents[rng.integers(env.tracks, size=len(places)), np.arange(len(places))]
        sets = np.arange(len(places)).reshape(_SETS, _PLACES)
        explained = [geometry.position_r2(latent[own], places[own], own) for own in sets]
        scalars = {
            "probe/position_r2": float(np.mean(explained)),
            "probe/position_r2_strict": geometry.position_r2(latent, places, pixels),
            "probe/distance_spearman": geometry.distance_spearman(latent[sets[0]], places[sets[0]]),
        }
        if env.tracks > 1:
            scalars["probe/track_ratio"] = geometry.track_ratio(latents[:, sets[0]])
        model = self._model
        if model.transition:
            if model.transition.gaussian and env.noise:
                scalars |= self._spread_ratio(rng)
            elif (
                not model.transition.gaussian
                and model.reward_model
                and model.reward_from == "latent"
            ):
                scalars |= self._value_bound(rng)
        return scalars

    def _spread_ratio(self, rng: np.random.Generator) -> dict[str, float]:
        start = self._env.sample_states(rng, _SPREAD_STATES)
        action = rng.uniform(-1, 1, (_SPREAD_STATES, 2)).astype(np.float32)
        end, _ = self._env.move(start.position, np.tile(action, (_SPREAD_DRAWS, 1, 1)), rng)
        variance = self.encode(States(end, start.track)).var(0, ddof=1)
        true = np.sqrt(variance.sum(-1)).mean()
        predicted = np.linalg.norm(
            self._model.predict(self.encode(start), action).std, axis=-1
        ).mean()
        return {"probe/spread_ratio": float(predicted / true)} if true else {}

    def _value_bound(self, rng: np.random.Generator) -> dict[str, float]:
        """Lemma 3 for random actions, with the losses measured where those actions lead."""
        start = self._env.sample_states(rng, _TRAJECTORIES)
        actions = rng.uniform(-1, 1, (_STEPS, _TRAJECTORIES, 2)).astype(np.float32)
        positions, rewards = [start.position], []
        for action in actions:
            position, reward = self._env.move(positions[-1], action, rng)
            positions.append(position)
            rewards.append(reward)
        latents = self.encode(States(np.array(positions), start.track))
        measured = self._roll_out(latents, actions, np.array(rewards, np.float32))
        error, reward_loss, transition_loss, k_v, k_r, k_p = map(float, measured)
        discount = self._discount

        def bound(smoothness: float) -> float:
            return (reward_loss + discount * smoothness * transition_loss) / (1 - discount)

        scalars = {
            "value/error": error,
            "value/bound": bound(k_v),
            "value/gamma_kp": discount * k_p,
        }
        if discount * k_p < 1:
            scalars["value/lemma1_bound"] = bound(k_r / (1 - discount * k_p))
        return scalars

    def _traced_roll_out(
        self, latents: tf.Tensor, actions: tf.Tensor, rewards: tf.Tensor
    ) -> list[tf.Tensor]:
        advance, reward, discount = self._model.step, self._model.reward, self._discount
        weights = discount ** tf.range(_STEPS, dtype=tf.float32)[:, None]

        with tf.GradientTape() as tape:
            tape.watch(first := latents[0])
            imagined = tf.concat([first[None], tf.scan(advance, actions[:-1], first)], 0)
            taken = tf.reshape(actions, [-1, 2])
            predicted = reward(tf.reshape(imagined, [-1, latents.shape[-1]]), taken)
            value = tf.reduce_sum(weights * tf.reshape(predicted, rewards.shape), 0)
        slope = tf.norm(tape.gradient(value, first), axis=-1)

        def visited_mean(losses: tf.Tensor) -> tf.Tensor:
            by_step = tf.reduce_mean(tf.reshape(losses, rewards.shape), 1, keepdims=True)
            return (1 - discount) * tf.reduce_sum(weights * by_step)

        before, after = (
            tf.reshape(x, [-1, latents.shape[-1]]) for x in (latents[:-1], latents[1:])
        )
        seed = tf.zeros(2, tf.int32)
        return [
            tf.reduce_mean(tf.abs(value - tf.reduce_sum(weights * rewards, 0))),
            visited_mean(tf.abs(reward(before, taken) - tf.reshape(rewards, [-1]))),
            visited_mean(tf.norm(advance(before, taken) - after, axis=-1)),
            tf.reduce_max(slope),
            tf.reduce_max(
                lipschitz.spectral_norm(lambda z: reward(z, taken)[:, None], before, seed, 1)
            ),
            tf.reduce_max(lipschitz.spectral_norm(lambda z: advance(z, taken), before, seed)),
        ]
