import numpy as np
import pytest
from numpy.testing import assert_allclose

import latentmdp
from latentmdp.envs.control import ControlEnv, tasks
from latentmdp.envs.control.distractors.background import Background
from tests.faults import no_pictures  # noqa: F401
from tests.helpers import lines, tiny


def test_physics_rewards_and_pictures_are_dm_controls_own():
    env = ControlEnv("reach_duplo", views=1, num_spheres=0, angle_range=(0, 0), action_repeat=1)
    from dm_control import manipulation

    plain = manipulation.load("reach_duplo_vision", 0)
    plain.reset()
    env.reset(seed=0)
    with plain.physics.reset_context():
        plain.physics.set_state(env.physics.get_state())
    step = plain.step(plain.action_spec().maximum)
    observation, reward, *_ = env.step(np.ones(9))
    assert reward == pytest.approx(step.reward, rel=1e-3)
    assert_allclose(observation["pose"], plain.physics.data.qpos, atol=1e-4)
    assert np.abs(observation["pixels"][0].astype(int) - step.observation["front_close"]).mean() < 2


def test_a_stack_is_built_as_dm_control_builds_it_at_every_reset():
    ours = tasks.load(*tasks.find("reassemble_3_bricks_fixed_order"))
    from dm_control import manipulation

    plain = manipulation.load("reassemble_3_bricks_fixed_order_features")
    plain.reset()
    ours.reset()
    assert_allclose(*(x.physics.model.body_pos[:, 2] for x in (ours, plain)), atol=1e-9)
    assert_allclose(*(x.physics.data.xpos[-6:, 2] for x in (ours, plain)), atol=1e-9)


def test_success_is_the_hand_at_the_target():
    env = ControlEnv("Reach-Site-vision", image_size=8, action_repeat=1)
    env.reset(seed=0)
    assert (env.name, env.step(np.zeros(9))[4]) == ("reach_site", {"success": False})
    sites = env.physics.named
    sites.model.site_pos["target_site"] = sites.data.site_xpos["jaco_arm/jaco_hand/pinchsite"]
    assert env.step(np.zeros(9))[1:] == (1, False, False, {"success": True})


@pytest.mark.parametrize("task", ["stack_3_bricks", "stack_2_of_3_bricks_random_order"])
def test_an_episode_depends_only_on_its_seed(task):
    def play(seed):
        return env.reset(seed=seed)[0], env.step(np.ones(9))[:2]

    assert task in tasks.manipulation_tasks()
    with ControlEnv(task, image_size=24, views=1, distractors=[Background()]) as env:
        first, other, again = play(1), play(2), play(1)
    np.testing.assert_equal(again, first)
    assert not np.array_equal(first[0]["pose"], other[0]["pose"])


@pytest.mark.parametrize("name", ["world_model_walker_small", "sac_walker"])
def test_an_agent_trains_resumes_and_is_evaluated(name, tmp_path, untraced):
    bindings = [*tiny(name), "ControlEnv.task = 'reach_duplo'", "ControlEnv.eval_angles = (0,)"]
    bindings += ["train.num_envs = 1", "train.eval_episodes = 1", "train.updates_per_step = 0.5"]
    bindings += ["ControlEnv.action_repeat = 2", "train.warmup_frames = 32", "train.log_every = 24"]
    latentmdp.fit(f"gin_configs/{name}.gin", bindings, tmp_path, [lambda _: True])
    run = latentmdp.fit(f"gin_configs/{name}.gin", bindings, tmp_path)
    logged, scored = lines(tmp_path)[-2:]
    assert (logged["frames"], run.spec.actions) == (48, 9) and logged["updates"] > 0
    assert run.evaluate()["eval/return"] == pytest.approx(scored["eval/return"])
