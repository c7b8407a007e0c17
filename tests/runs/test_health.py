import numpy as np
import pytest

from latentmdp.evaluation.linear_probes import held_out_r2
from latentmdp.evaluation.pictures import curves
from latentmdp.runs.health import Health
from tests.helpers import as_batch, build, random_window

HEALTHY = {"latent/spread": 0.3, "gradient/critic": 1.0, "gradient/rcb_base": 0.5}


def warnings(caplog, *changes, apart=()):
    health, lines = Health(apart), [{"untrained/spread": 0.3}]
    for change in changes:
        lines += [HEALTHY | change, {"eval/return": 0}]
        health.check(lines)
    return caplog.messages


@pytest.mark.parametrize(
    ("sign", "binding"),
    [
        ({"latent/spread": 0.01}, "RCB.metric"),
        ({"latent/spread": 50}, "running away"),
        ({"gradient/transition": 1 / 2400}, "DeepMDP.transition_weight"),
        ({"gradient/mine": 1e-5}, "the weight of loss/mine"),
        ({"c51/clipped_mass": 0.3}, "C51.max_value"),
    ],
)
def test_a_lasting_sign_gives_one_warning_that_names_a_binding(caplog, sign, binding):
    assert warnings(caplog, sign, sign, {}, sign, sign) == []
    (message,) = warnings(caplog, *[sign] * 6)
    assert binding in message


@pytest.mark.parametrize(
    ("returns", "count"),
    [
        ([40, 45, 50, 42, 40, 50, 45, 48, 43, 44, 48, 41, 47, 39], 1),
        ([40, 45, 50, 42, 40, 50, 68, 80, 106, 70, 123, 110, 90, 140], 0),
        ([-1200, -600, -200, *[-150, -170] * 6], 0),
    ],
)
def test_a_return_that_stays_where_it_began_gives_one_warning(caplog, returns, count):
    lines = [
        {"train/return": x, "frames": 5000 * i, "updates": 2500 * i} for i, x in enumerate(returns)
    ]
    assert ["has not risen" in x for x in warnings(caplog, *lines)] == [True] * count


def test_a_weight_of_zero_and_a_loss_with_its_own_adam_give_none(caplog):
    line = {"gradient/rcb_icc": 0.0, "gradient/critic": 1e6}
    assert warnings(caplog, *[line] * 4, apart=["critic"]) == []


def test_the_probe_reads_the_share_of_variance_that_is_linear_and_cannot_memorise():
    rng = np.random.default_rng(0)
    latent, held_out = rng.normal(size=(4000, 5)), np.arange(4000) % 4 == 0
    noisy = 7 + 3**0.5 * latent[:, :1] + rng.normal(size=(4000, 1))
    target = np.hstack([noisy, np.ones_like(noisy)])  # A constant has no R².
    assert held_out_r2(1e-4 * latent, target, held_out) == pytest.approx(0.75, abs=0.03)
    assert held_out_r2(rng.normal(size=(80, 200)), noisy[:80], held_out[:80]) < 0.1
    assert held_out_r2(latent, target[:, 1:], held_out) is None


@pytest.mark.usefixtures("untraced")
def test_a_logged_gradient_is_the_slope_of_the_weighted_loss():
    agent = build("deepmdp_atari", "DeepMDP.transition = None", "DeepMDP.reward_weight = 3")
    window = random_window(agent)
    logged = agent.diagnose(window, 0)["gradient/reward"]
    # After one step, Adam's first moment is a tenth of the gradient.
    alone = build("deepmdp_atari", "DeepMDP.transition = None", "C51.encoder_loss = 'objectives'")
    alone.update(window, 0, 0)
    moments = [x for k, x in alone.variables().items() if "adam/encoder" in k and k[-1] == "m"]
    assert logged == pytest.approx(30 * np.sqrt(sum(np.square(x).sum() for x in moments)), rel=1e-3)


@pytest.mark.usefixtures("untraced")
def test_c51s_clipped_mass_by_hand():
    agent = build("c51_atari", "C51.atoms = 3", "C51.max_value = 1", "C51.discount = 0.5")
    layer = agent.target_head.mlp.stack[-1]
    layer.set_weights([np.zeros(layer.kernel.shape), np.log([0.2, 0.3, 0.5] * 6)])
    # Row 0 is terminal, at 1. Row 1's atoms are 0.25, 0.75 and 1.25.
    window = random_window(agent, rows=2)._replace(reward=np.float32([[1], [0.75]]))
    mass = agent.diagnostics(as_batch(agent, window))["c51/clipped_mass"]
    assert mass.numpy() == pytest.approx(0.25)


def test_losses_that_go_negative_stay_off_the_logarithmic_axis():
    lines = [{"loss/a": 1, "loss/b": 1, "gradient/a": 1}, {"loss/a": 1e-4, "loss/b": -1}]
    lines = [line | {"frames": frames} for frames, line in enumerate(lines)]
    assert list(curves.panels(lines).values()) == [["loss/a"], ["loss/b"], ["gradient/a"]]
