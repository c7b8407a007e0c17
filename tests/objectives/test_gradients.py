"""Which weights each config's losses reach."""

import numpy as np
import pytest
import tensorflow as tf

from latentmdp.errors import UserError
from tests.helpers import as_batch, build, random_window, reached

pytestmark = pytest.mark.usefixtures("untraced")
E, P, R, D = "encoder", "transition", "reward", "decoder"
MODEL = {"reward": {E, P, R}, "transition": {E, P}}
RCB = MODEL | {"rcb_base": {E}, "rcb_icc": {E}, "rcb_cross": {E}}
ATARI = {"reward": {E, R}, "transition": {E, P}}
TERMINAL = ATARI | {"terminal_reward": {E, R}, "terminal_transition": {E, P}}
SMALL_DECODER = "Decoder.deconvolutions = [(4, 4, 4)]"
REACHES = {
    "rcb_walker": RCB,
    "rcb_walker_printed": RCB,
    "rcb_walker_no_base": RCB | {"rcb_base": set()},
    "rcb_walker_no_cross": RCB | {"rcb_cross": set()},
    "rcb_walker_no_icc": RCB | {"rcb_icc": set()},
    "rcb_walker_no_cross_icc": RCB | {"rcb_cross": set(), "rcb_icc": set()},
    "deepmdp_walker": MODEL,
    "dbc_walker": MODEL | {"bisimulation": {E}},
    "reconstruction_walker": {"reward": {E, R}, "reconstruction": {E, D}},
    "sac_walker": {},
    "rcb_plus_walker_small": RCB | {"view_contrast": {E, "projection"}},
    "deepmdp_walker_small": MODEL,
    "reconstruction_walker_small": {"reward": {E, R}, "reconstruction": {E, D}},
    "mico_walker_small": {"mico": {E}},
    "simsr_walker_small": {"simsr": {E}, "simsr_transition": {E, P}},
    "self_prediction_walker_small": {"latent_prediction": {E, P}},
    "c51_atari": {},
    "deepmdp_atari": ATARI,
    "atari/dense1": ATARI,
    "atari/dense2": ATARI,
    "atari/reward_only": {"reward": {E, R}},
    "atari/transition_only": {"transition": {E, P}},
    "atari/reconstruction": {"reward": {E, R}, "reconstruction": {E, D}},
    "atari/next_observation": {"reward": {E, R}, "next_observation": {E, P, D}},
    "atari/next_logits": {"reward": {E, R}, "next_logits": {E, P}},
    "atari/representation": TERMINAL,
    "atari/representation_batch100": TERMINAL,
    "atari/representation_reconstruction": TERMINAL | {"reconstruction": {E, D}},
    "atari/representation_reconstruction_batch100": TERMINAL | {"reconstruction": {E, D}},
    "atari/random_encoder": {},
    "atari/gradient_penalty": ATARI | {"gradient_penalty": {P, R}},
    "atari/energy": ATARI,
    "atari/bisimulation": ATARI | {"bisimulation": {E}},
}


@pytest.mark.parametrize("name", REACHES)
def test_each_loss_reaches_its_own_weights_and_an_update_moves_them(name):
    agent = build(name, SMALL_DECODER, "SAC.actor_period = 2")
    assert reached(agent, agent.objective_losses) == REACHES[name]

    before = {group: network.get_weights() for group, network in agent.parts.items()}
    agent.update(random_window(agent), count=0, frames=0)
    moved = {
        group.rpartition("/")[2]
        for group, network in agent.parts.items()
        if not all(map(np.array_equal, before[group], network.get_weights()))
    }
    own = {"critic", E} if "walker" in name else {"head"} if "random" in name else {"head", E}
    assert moved == own.union(*REACHES[name].values())


@pytest.mark.parametrize(("choice", "flows"), [("trained", True), ("stopped", False)])
def test_the_next_latent_is_trained_only_if_asked(choice, flows):
    agent = build(
        "deepmdp_atari", f"DeepMDP.next_latent = '{choice}'", "Wasserstein.relative = False"
    )
    batch = as_batch(agent, random_window(agent))
    with tf.GradientTape() as tape:
        loss = agent.objective_losses(batch)["transition"].value
    assert (tape.gradient(loss, batch.latent(step=1)) is not None) == flows


@pytest.mark.parametrize("name", ["deepmdp_walker", "reconstruction_walker"])
def test_baselines_learn_from_the_second_view_and_sac_need_not(name):
    agent = build(name, "SAC.views = 1")
    window = random_window(agent)
    other = window._replace(pixels=window.pixels.copy())
    other.pixels[:, :, 1] //= 2
    a, b = (agent.objective_losses(as_batch(agent, w)) for w in (window, other))
    assert not any(np.allclose(a[term].value, b[term].value) for term in a)
    assert np.array_equal(
        *(agent.critic_loss(as_batch(agent, w))[0].value for w in (window, other))
    )


def test_rcb_weights_are_table_1_times_the_schedule():
    agent = build("rcb_walker")
    for frames, factor in ((0.0, 1), (7e5, 0.2), (9e6, 0.2)):
        terms = agent.objective_losses(as_batch(agent, random_window(agent), frames))
        weights = [terms[f"rcb_{name}"].weight for name in ("base", "icc", "cross")]
        np.testing.assert_allclose(weights, factor * np.array([0.24, 0.32, 0.24]), rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "bindings", "reason"),
    [
        ("rcb_walker", ["DeepMDP.distance = @Wasserstein()"], "σ would never train"),
        ("rcb_walker", ["DeepMDP.distance = @Sinkhorn()"], "drives σ to zero"),
        ("rcb_walker", ["DeepMDP.next_latent = 'trained'"], "falls without limit"),
        ("rcb_walker", ["ControlEnv.views = 1"], "needs 2 views"),
        ("dbc_walker", ["SAC.views = 2"], "the environment renders 1"),
        ("rcb_walker", ["DeepMDP.transition = @ConvTransition()"], "needs discrete actions"),
        ("deepmdp_atari", ["DeepMDP.distance = @Energy()"], "is deterministic"),
        ("atari/energy", ["DeepMDP.next_latent = 'trained'"], "lacks the term"),
        ("deepmdp_atari", ["Encoder.latent_size = 8"], "needs a feature map"),
        ("deepmdp_atari", ["C51.objectives = [@DeepMDP(), @DeepMDP()]"], "a run has one model"),
        ("mico_walker_small", ["SAC.objectives = [@MICo(), @MICo()]"], "Two objectives"),
        ("deepmdp_atari", ["DeepMDP.next_latent = 'stopped'"], "only if its gradient reaches"),
        ("donut_deepmdp", ["DonutWorld.subtract_background = False"], "black but for a pixel"),
    ],
)
def test_pairings_that_make_no_sense_are_refused(name, bindings, reason):
    with pytest.raises(UserError, match=reason):
        build(name, *bindings)


@pytest.mark.parametrize(("relative", "shrinks"), [(True, False), (False, True)])
def test_a_relative_transition_loss_gains_nothing_from_a_smaller_latent(relative, shrinks):
    agent = build("deepmdp_atari", f"Wasserstein.relative = {relative}")
    with tf.GradientTape() as tape:
        loss = agent.objective_losses(as_batch(agent, random_window(agent)))["transition"].value
        loss = tf.reduce_mean(loss)
    # The bias is still zero, so the latent is in proportion to this kernel.
    kernel = agent.model.encoder.convolutions[-1].kernel
    slope = float(tf.reduce_sum(tape.gradient(loss, kernel) * kernel) / loss)
    # Unchanged predictions give |z - z'|², whose slope through z alone is about half of 2.
    assert slope == (pytest.approx(1, abs=0.6) if shrinks else pytest.approx(0, abs=1e-4))


@pytest.mark.parametrize("name", ["rcb_walker", "dbc_walker"])
def test_no_loss_of_the_objective_depends_on_the_rewards_scale(name):
    def losses(scale):
        agent = build(name, "DenseTransition.hidden = (8,)", "SAC.separate_critic_adam = False")
        window = random_window(agent, rows=16)
        logged = agent.update(window._replace(reward=scale * window.reward), 0, 0)
        theirs = {"loss/critic", "loss/actor"}
        return {k: float(x) for k, x in logged.items() if "loss/" in k and k not in theirs}

    plain = losses(1)
    assert {"loss/reward", "loss/transition"} < plain.keys()
    for scale in (100, 0.01):
        assert losses(scale) == pytest.approx(plain, rel=1e-3)


def test_a_normalized_reward_model_predicts_the_rewards_themselves():
    agent = build("deepmdp_walker", "DenseTransition.hidden = (8,)", "RewardModel.hidden = ()")
    window = random_window(agent)
    agent.update(window._replace(reward=0 * window.reward + 300), 0, 0)
    last = agent.model.reward_model.net.mlp.stack[-1]
    last.set_weights([np.zeros(last.kernel.shape), np.full(1, 0.5)])
    np.testing.assert_allclose(agent.model.reward(tf.zeros([1, 6]), tf.zeros([1, 6])), [150])
