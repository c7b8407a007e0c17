"""Compares our losses and gradients with the authors', from the same weights, batch and noise.

    python -m benchmarks.parity dbc CHECKOUT --python=PYTHON_WITH_TORCH
    python -m benchmarks.parity drqv2 CHECKOUT --python=PYTHON_WITH_TORCH
    python -m benchmarks.parity dopamine

CHECKOUT is facebookresearch/deep_bisim4control at 5967b6d, whose licence keeps it out of this
project, or facebookresearch/drqv2 at c0c650b. `make .venv/dopamine/installed` installs Dopamine.
It exits 1 if a difference is too large.
"""

import argparse
import math
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from latentmdp import cli

cli.load_tensorflow()

import tensorflow as tf  # noqa: E402

from benchmarks.real_batch import AS_DBC, agent_and_batch  # noqa: E402
from latentmdp.networks import images, parts  # noqa: E402

PEERS = Path(__file__).parent / "peers"
TOLERANCE, ROWS = 1e-4, 32


def dbc(checkout: Path, python: str) -> float:
    compiled, batch = _prepare(*AS_DBC)
    agent = compiled.agent
    with tf.GradientTape(persistent=True) as tape:
        losses = {name: tf.reduce_mean(x.value) for name, x in agent.all_losses(batch).items()}
        losses["transition"] -= math.log(2 * math.pi) / 2  # They leave the constant out.
        state = tf.nest.map_structure(tf.stop_gradient, batch.embedding())
        losses["actor"], entropy = agent.actor_loss(state, batch.seed("action"))
        losses["temperature"] = agent.temperature_loss(entropy)
    sizes = {"next_action": agent.spec.actions, "action": agent.spec.actions, "reward/0": 50}
    noise = {
        f"noise/{name}": tf.random.stateless_normal([ROWS, size], batch.seed(name))
        for name, size in sizes.items()
    }
    theirs = _ask([python, PEERS / "dbc_losses.py", checkout], compiled, batch, noise)
    # Neither side steps the critics or α on the actor's loss, so those gradients do not count.
    return _compare(compiled, tape, losses, theirs, only={"actor": "actor/"})


def drqv2(checkout: Path, python: str) -> float:
    frames = 120_000  # Its noise is then sometimes clipped, and sometimes not.
    compiled, batch = _prepare("drqv2_walker", [], terminal=True, frames=frames)
    with tf.GradientTape(persistent=True) as tape:
        losses = {"critic": tf.reduce_mean(compiled.agent.losses(batch)["critic"].value)}
        losses["actor"] = compiled.agent.actor_loss(batch)
    extra = {
        f"noise/{name}": tf.random.stateless_normal(batch.action.shape, batch.seed(name))
        for name in ("next_action", "action")
    } | {"frames": frames}
    theirs = _ask([python, PEERS / "drqv2_losses.py", checkout], compiled, batch, extra)
    return _compare(compiled, tape, losses, theirs, only={"actor": "actor/"})


def dopamine(python: str) -> float:
    compiled, batch = _prepare("c51_atari", ["AtariEnv.game = 'seaquest'"], terminal=True)
    with tf.GradientTape(persistent=True) as tape:
        losses = {"c51": tf.reduce_mean(compiled.agent.value_loss(batch)[0].value)}
    theirs = _ask([python, PEERS / "dopamine_losses.py"], compiled, batch, {})
    return _compare(compiled, tape, losses, theirs, only={})


def _prepare(config, bindings, terminal=False, frames=0):
    """An agent with disturbed weights, so that none is zero or its target's, and real frames."""
    compiled, window = agent_and_batch(
        config, [*bindings, f"train.batch_size = {ROWS}", "Encoder.bfloat16 = False"], 300
    )
    rng = np.random.default_rng(0)
    for variable in parts.named_variables(compiled.parts).values():
        size = 0.3 * float(np.std(variable.numpy())) or 0.05
        variable.assign_add(rng.normal(0, size, variable.shape).astype(np.float32))
    # So few steps hold hardly any reward and no end. DBC's targets ignore ends, which ours do not.
    reward = rng.uniform(-1, 1, window.reward.shape).astype(np.float32)
    window = window._replace(reward=reward, terminal=terminal & (np.arange(ROWS) % 4 == 0))
    return compiled, compiled.batch(window, tf.constant([1, 2]), tf.constant(float(frames)))


def _ask(command, compiled, batch, extra):
    given = {name: x.numpy() for name, x in parts.named_variables(compiled.parts).items()} | extra
    given["now"], given["following"] = (images.join_frames(batch.pixels(step)) for step in (0, 1))
    given |= {"action": batch.action, "reward": batch.reward, "partner": batch.partner}
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "given.npz"), Path(folder, "results.npz")
        np.savez(paths[0], terminal=batch.window.terminal, **given)
        subprocess.run([*command, *paths], check=True)
        return dict(np.load(paths[1]))


def _compare(compiled, tape, losses, theirs, only):
    """Prints each loss's relative difference, and that of its worst array. Returns the largest."""
    variables, worst = parts.named_variables(compiled.parts), 0.0
    print(f"{'loss':14}{'ours':>12}{'theirs':>12}{'value':>10}{'gradient':>10}  its worst array")
    for term, loss in losses.items():
        counted = {k: x for k, x in variables.items() if k.startswith(only.get(term, ""))}
        errors, gradients = {}, tape.gradient(loss, counted)
        # Some gradients are zero by symmetry, as a distance's is on a bias. They hold only noise.
        noise = 1e-6 * float(tf.linalg.global_norm(list(gradients.values())))
        for name, gradient in gradients.items():
            ours = 0.0 if gradient is None else tf.convert_to_tensor(gradient).numpy()
            other = theirs.get(f"{term}:{name}", 0.0)
            if (size := max(np.linalg.norm(ours), np.linalg.norm(other))) > noise:
                errors[name] = np.linalg.norm(ours - other) / size
        value, name = abs(float(loss) / theirs[term] - 1), max(errors, key=errors.get)
        print(
            f"{term:14}{float(loss):12.6f}{theirs[term]:12.6f}{value:10.1e}{errors[name]:10.1e}"
            f"  {name}, of {len(errors)}"
        )
        worst = max(worst, value, errors[name])
    return worst


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    peers = parser.add_subparsers(dest="peer", required=True)
    in_torch = {"dbc": (dbc, "agent/bisim_agent.py"), "drqv2": (drqv2, "drqv2.py")}
    for peer in map(peers.add_parser, in_torch):
        peer.add_argument("checkout", type=cli.path)
        peer.add_argument("--python", required=True, help="an interpreter that has PyTorch")
    peers.add_parser("dopamine").add_argument("--python", default=".venv/dopamine/bin/python")
    args = parser.parse_args()
    if args.peer in in_torch:
        compare, sign = in_torch[args.peer]
        if not (args.checkout / sign).is_file():
            parser.error(f"{args.checkout} is not that checkout: it has no {sign}")
        worst = compare(args.checkout, args.python)
    else:
        worst = dopamine(args.python)
    print(f"The largest relative difference is {worst:.1e}; {TOLERANCE:g} is allowed.")
    return int(not worst <= TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
