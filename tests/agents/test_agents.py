import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

from latentmdp.agents import Step
from latentmdp.agents.optimization import Adam, Group
from tests.helpers import PLAIN_SAC, as_batch, build, random_window, reached


def make_constant(mlp, output):
    layer = mlp.stack[-1]
    layer.set_weights([np.zeros(layer.kernel.shape), np.reshape(output, layer.bias.shape)])


def test_adam_matches_keras():
    ours, theirs = keras.Variable([1.0, -2.0]), keras.Variable([1.0, -2.0])
    adam, reference = (
        Adam(Group([ours], 0.1, beta_1=0.5, epsilon=1e-3)),
        keras.optimizers.Adam(0.1, 0.5, epsilon=1e-3),
    )
    for _ in range(5):
        adam.apply([2 * ours])
        reference.apply([2 * theirs], [theirs])
    assert_allclose(ours.numpy(), theirs.numpy(), rtol=1e-4)


@pytest.mark.parametrize(("twins", "error"), [("min", 2**2 + 1**2), ("mean", 2.5**2 + 1.5**2)])
@pytest.mark.usefixtures("untraced")
def test_sac_critic_loss_by_hand(twins, error):
    bindings = "SAC.discount = 0.5", "SAC.initial_temperature = 1e-9", f"SAC.twins = '{twins}'"
    agent = build("sac_walker", *PLAIN_SAC, *bindings)
    assert reached(agent, lambda b: {"": agent.critic_loss(b)[0]}) == {"": {"encoder", "critic"}}
    make_constant(agent.critic.mlp, [1, 2])
    make_constant(agent.target_critic.mlp, [6, 4])
    window = random_window(agent, rows=2)._replace(reward=np.ones((2, 1), "f"))
    # Row 0 is terminal, so its target is 1. Row 1's is 1 + 0.5 · the minimum or mean of 6 and 4.
    assert_allclose(agent.critic_loss(as_batch(agent, window))[0].value, [0 + 1, error], rtol=1e-5)


def test_sac_steps_its_actor_and_targets_on_their_periods():
    agent = build("rcb_walker_printed")
    assert_allclose(agent.model.target_encoder.weights[0], agent.model.encoder.weights[0])
    for count in range(4):
        before = {group: net.get_weights()[0] for group, net in agent.parts.items()}
        agent.update(random_window(agent), count, 0)
        after = {group: net.get_weights()[0] for group, net in agent.parts.items()}
        for group in ("actor", "temperature"):
            assert np.array_equal(before[group], after[group]) == (count % 2 == 0)
        for group, tau in (("critic", 0.01), ("encoder", 0.005)):
            step = after[f"target_{group}"] - before[f"target_{group}"]
            expected = tau * (count == 3) * (after[group] - before[f"target_{group}"])
            assert_allclose(step, expected, atol=1e-7)


@pytest.mark.usefixtures("untraced")
def test_alpha_falls_while_the_entropy_is_above_minus_one_for_each_action_and_else_rises():
    agent = build("sac_walker", "SAC.actor_period = 1", "SAC.log_std_range = (-4, 0)")
    # A narrow Gaussian in six dimensions has the entropy 6 · (log σ + 1.42).
    for log_std, entropy, sign in ((-2, -3.5, -1), (-3, -9.5, 1)):
        make_constant(agent.actor.mlp, [0] * 6 + [np.arctanh(log_std / 2 + 1)] * 6)
        agent.variables()["temperature_adam/temperature/log_alpha/m"].assign(0)
        before = agent.temperature.log_alpha.numpy()
        logged = agent.update(random_window(agent, rows=256), 0, 0)
        assert logged["sac/entropy"].numpy() == pytest.approx(entropy, abs=0.4)
        assert np.sign(agent.temperature.log_alpha.numpy() - before) == sign


def test_the_actor_shares_only_the_convolutions_and_weights_start_orthogonal():
    agent = build("rcb_walker_printed", "include 'gin_configs/include/dbc_code.gin'")
    weights = {name: x.numpy() for name, x in agent.variables().items()}
    assert weights["actor/projection/kernel"].shape == (7 * 7 * 4 + 2, 50)
    assert weights["critic/mlp/hidden0/kernel"].shape == (2, 6 + 6, 8)
    for kernel in (weights["encoder/latent/kernel"], *weights["critic/mlp/hidden0/kernel"]):
        assert_allclose(kernel.T @ kernel, np.eye(kernel.shape[1]), atol=1e-5)
    assert not np.allclose(*weights["critic/mlp/hidden0/kernel"])
    kernel = weights["encoder/conv0/kernel"]
    assert_allclose(kernel[1, 1].T @ kernel[1, 1], 2 * np.eye(4), atol=1e-5)
    assert np.count_nonzero(kernel) == kernel[1, 1].size


@pytest.mark.usefixtures("untraced")
def test_the_reward_scale_reaches_the_critics_and_the_objectives():
    plain, scaled = (build("rcb_walker", f"SAC.reward_scale = {x}") for x in (1, 4))
    window = random_window(plain)
    expected = plain.all_losses(as_batch(plain, window._replace(reward=4 * window.reward)))
    for name, loss in scaled.all_losses(as_batch(scaled, window)).items():
        assert_allclose(loss.value, expected[name].value, rtol=1e-5)


def test_sac_solves_a_bandit_and_reaches_its_entropy():
    agent = build(
        "sac_walker",
        *PLAIN_SAC,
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
    actions = agent.choose(
        blank.pixels[:2, :3, 0], np.float32([[1, 1], [-1, -1]]), rng, frames=None
    )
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


@pytest.mark.usefixtures("untraced")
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
@pytest.mark.usefixtures("untraced")
def test_what_the_c51_loss_trains(name, networks):
    agent = build(name)
    assert reached(agent, lambda batch: {"": agent.value_loss(batch)[0]}) == {"": networks}


@pytest.mark.usefixtures("untraced")
def test_c51_explores_on_the_papers_schedule():
    agent = build("c51_atari")
    frames = [0, 200_000, 2_200_000, 4_200_000, 10**8, None]
    assert_allclose([agent.epsilon(f) for f in frames], [1, 1, 0.505, 0.01, 0.01, 0.001])
    make_constant(agent.head.mlp, np.eye(6)[3, :, None] * np.arange(51))
    window = random_window(agent, rows=3000)
    rng = np.random.default_rng(0)
    actions = agent.choose(window.pixels[:, :4, 0], window.context[:, 0, 0], rng, 2_200_000)
    assert np.mean(actions == 3) == pytest.approx(0.495 + 0.505 / 6, abs=0.03)


def test_c51_holds_a_random_action_for_n_steps_with_a_chance_of_one_in_n():
    agent = build("c51_atari", "C51.longest_hold = 4").agent
    make_constant(agent.head.mlp, np.eye(6)[3, :, None] * np.arange(51))
    window = random_window(agent, rows=4000)
    state = window.pixels[:, :4, 0], window.context[:, 0, 0], np.zeros(4000, bool)

    def shares(evaluating):
        """Of the environments that play action 5 at each step, when only the first drew it."""
        memory = {name: np.repeat(x, 4000) for name, x in agent.initial_memory().items()}
        for index, drawn in enumerate([5, -1, -1, -1, -1]):
            step = Step(*state, evaluating, 0.0, np.array([index, 0], "i"), np.full(4000, drawn))
            actions, memory = agent.policy(step, memory)
            assert set(actions.numpy()) <= {3, 5}
            yield np.mean(actions == 5)

    assert_allclose(list(shares(False)), [1, 1 / 2, 1 / 3, 1 / 4, 0], atol=0.025)
    assert list(shares(True)) == [1, 0, 0, 0, 0]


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


@pytest.mark.usefixtures("untraced")
def test_each_view_of_sacs_critic_learns_the_first_views_target():
    one, two = (build("sac_walker", *PLAIN_SAC, f"SAC.views = {x}") for x in (1, 2))
    window = random_window(two)
    batch = as_batch(two, window)
    loss, q = two.critic_loss(batch)
    first, first_q = one.critic_loss(as_batch(one, window))
    assert_allclose(loss.value[:4], first.value, rtol=1e-4)
    # Row 0 is terminal, so its target is its reward.
    second_q = two.critic(batch.latent(view=1), batch.action)
    assert_allclose(q, np.concatenate([first_q, second_q], 1), atol=1e-5)
    assert_allclose(loss.value[4], np.square(second_q[:, 0] - window.reward[0, 0]).sum(), rtol=1e-4)

    window.pixels[:, -1, 1] = 0  # The second view of the next state is never read.
    assert_allclose(two.critic_loss(as_batch(two, window))[0].value, loss.value)
