import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

from latentmdp.agents.optimization import Adam
from tests.helpers import as_batch, build, random_window, reached


def make_constant(mlp, output):
    layer = mlp.stack[-1]
    layer.set_weights([np.zeros(layer.kernel.shape), np.reshape(output, layer.bias.shape)])


def test_adam_matches_keras():
    ours, theirs = keras.Variable([1.0, -2.0]), keras.Variable([1.0, -2.0])
    adam, reference = Adam([ours], 0.1, 0.5, 1e-3), keras.optimizers.Adam(0.1, 0.5, epsilon=1e-3)
    for _ in range(5):
        adam.apply([2 * ours])
        reference.apply([2 * theirs], [theirs])
    assert_allclose(ours.numpy(), theirs.numpy(), rtol=1e-4)


@pytest.mark.parametrize(("twins", "error"), [("min", 2**2 + 1**2), ("mean", 2.5**2 + 1.5**2)])
def test_sac_critic_loss_by_hand(twins, error):
    bindings = "SAC.discount = 0.5", "SAC.initial_temperature = 1e-9", f"SAC.twins = '{twins}'"
    agent = build("sac_walker", *bindings)
    assert reached(agent, lambda b: {"": agent.critic_loss(b)[0]}) == {"": {"encoder", "critic"}}
    make_constant(agent.critic.mlp, [1, 2])
    make_constant(agent.target_critic.mlp, [6, 4])
    window = random_window(agent, rows=2)._replace(reward=np.ones((2, 1), "f"))
    # Row 0 is terminal, so its target is 1. Row 1's is 1 + 0.5 · the minimum or mean of 6 and 4.
    assert_allclose(agent.critic_loss(as_batch(agent, window))[0].value, [0 + 1, error], rtol=1e-5)


def test_sac_steps_its_actor_and_targets_on_their_periods():
    agent = build("sac_walker")
    assert_allclose(agent.target_encoder.weights[0], agent.encoder.weights[0])
    for count in range(4):
        before = {group: net.get_weights()[0] for group, net in agent.networks.items()}
        agent.update(random_window(agent), count, 0)
        after = {group: net.get_weights()[0] for group, net in agent.networks.items()}
        for group in ("actor", "temperature"):
            assert np.array_equal(before[group], after[group]) == (count % 2 == 0)
        for group, tau in (("critic", 0.01), ("encoder", 0.005)):
            step = after[f"target_{group}"] - before[f"target_{group}"]
            expected = tau * (count == 3) * (after[group] - before[f"target_{group}"])
            assert_allclose(step, expected, atol=1e-7)


def test_sac_solves_a_bandit_and_reaches_its_entropy():
    agent = build(
        "sac_walker",
        "SAC.hidden = (64, 64)",
        "SAC.actor_period = 1",
        "SAC.learning_rate = 3e-3",
        "SAC.temperature_learning_rate = 1e-2",
        "ControlEnv.task = 'cartpole_balance'",
    )
    rng, entropies = np.random.default_rng(0), []
    blank = random_window(agent, rows=32)
    blank = blank._replace(pixels=0 * blank.pixels, terminal=np.ones(32, bool))
    for count in range(700):  # The best action is half of the context's sine.
        context, action = rng.choice([-1, 1], (32, 1, 1, 1)), rng.uniform(-1, 1, (32, 1, 1))
        window = blank._replace(
            context=(context + 0 * blank.context).astype("f"),
            action=action.astype("f"),
            reward=-np.square(action[:, 0] - context[:, 0, 0] / 2).astype("f"),
        )
        entropies.append(agent.update(window, count, 0)["sac/entropy"])
    actions = agent.act(blank.pixels[:2, :3, 0], np.float32([[1, 1], [-1, -1]]), rng, frames=None)
    assert_allclose(actions, [[0.5], [-0.5]], atol=0.12)
    assert np.mean(entropies[-100:]) == pytest.approx(-1, abs=0.4)


def test_xla_and_the_plain_graph_take_the_same_step():
    # C51 draws no noise, and the two have different generators.
    results = []
    for xla in (False, True):
        agent = build("deepmdp_atari", f"train.xla = {xla}")
        results.append([agent.update(random_window(agent), count, 0) for count in range(3)][-1])
    for name, value in results[0].items():
        assert_allclose(results[1][name], value, rtol=1e-3, atol=1e-5)


def test_c51_loss_by_hand():
    agent = build("c51_atari", "C51.atoms = 3", "C51.max_value = 1", "C51.discount = 0.5")
    make_constant(agent.head.mlp, np.log([[0.2, 0.3, 0.5]] * 6))
    make_constant(agent.target_head.mlp, [[50, 0, 0]] * 5 + [[0, 0, 50]])  # The best is worth 1.
    window = random_window(agent, rows=2)._replace(reward=np.float32([[-1], [0.25]]))
    # Row 0 is terminal, at -1. Row 1 lands on 0.75, between the atoms at 0 and 1.
    expected = [-np.log(0.2), -0.25 * np.log(0.3) - 0.75 * np.log(0.5)]
    assert_allclose(agent.value_loss(as_batch(agent, window))[0].value, expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "networks"), [("c51_atari", {"head", "encoder"}), ("atari/representation", {"head"})]
)
def test_what_the_c51_loss_trains(name, networks):
    agent = build(name)
    assert reached(agent, lambda batch: {"": agent.value_loss(batch)[0]}) == {"": networks}


def test_c51_explores_on_the_papers_schedule():
    agent = build("c51_atari")
    frames = [0, 200_000, 2_200_000, 4_200_000, 10**8, None]
    assert_allclose([agent.epsilon(f) for f in frames], [1, 1, 0.505, 0.01, 0.01, 0.001])
    make_constant(agent.head.mlp, np.eye(6)[3, :, None] * np.arange(51))
    window = random_window(agent, rows=3000)
    rng = np.random.default_rng(0)
    actions = agent.act(window.pixels[:, :4, 0], window.context[:, 0, 0], rng, 2_200_000)
    assert np.mean(actions == 3) == pytest.approx(0.495 + 0.505 / 6, abs=0.03)


def test_c51_learns_a_discounted_value():
    settings = ["C51.discount = 0.5", "C51.target_period = 20", "C51.learning_rate = 0.02"]
    agent = build("c51_atari", *settings)
    window = random_window(agent, rows=32)
    window = window._replace(
        pixels=0 * window.pixels + 100, reward=window.action[..., 2], terminal=np.zeros(32, bool)
    )
    for count in range(400):
        agent.update(window, count, 0)
    # Action 2 pays 1 for ever, which is worth 2. Any other first step is worth 1.
    q = agent.heads["q"](as_batch(agent, window).latent())
    assert_allclose(q[0], [1, 1, 2, 1, 1, 1], atol=0.1)


def test_each_view_of_sacs_critic_learns_the_first_views_target():
    one, two = (build("sac_walker", f"SAC.views = {views}") for views in (1, 2))
    window = random_window(two)
    batch = as_batch(two, window)
    loss, q = two.critic_loss(batch)
    first, first_q = one.critic_loss(as_batch(one, window))
    assert_allclose(loss.value[:4], first.value, rtol=1e-4)
    # Row 0 is terminal, so its target is its reward.
    second_q = two.critic(batch.embedding(view=1).features, batch.action)
    assert_allclose(q, np.concatenate([first_q, second_q], 1), atol=1e-5)
    assert_allclose(loss.value[4], np.square(second_q[:, 0] - window.reward[0, 0]).sum(), rtol=1e-4)

    window.pixels[:, -1, 1] = 0  # The second view of the next state is never read.
    assert_allclose(two.critic_loss(as_batch(two, window))[0].value, loss.value)
