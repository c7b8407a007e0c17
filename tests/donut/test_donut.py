import imageio.v3 as imageio
import numpy as np
import pytest

from latentmdp import heatmaps
from latentmdp.donut.probes import Probes
from latentmdp.envs.donut import DonutWorld
from latentmdp.networks.dynamics import Prediction
from latentmdp.runs import launch
from latentmdp.storage.checkpoints import Checkpoints
from tests.helpers import STORED, build, tiny


def test_runs_have_probes_and_give_every_figure(tmp_path):
    names = ["donut4_deepmdp", "donut_autoencoder"]
    four, one = (
        launch.train(
            [f"gin_configs/{n}.gin"], [*tiny(n), "train.eval_episodes = 1"], tmp_path / f"$_{n}$"
        )
        for n in names
    )
    assert {"position_r2", "distance_spearman", "track_ratio", "value/bound"} < four.keys()
    assert (one["frames"], one["updates"], "track_ratio" in one) == (48, 12, False)
    folders = [f"--root_dir={tmp_path / f'$_{name}$'}" for name in names]
    assert heatmaps.main([*folders, f"--output_dir={tmp_path}"]) == 0
    for name in ("heatmaps", "latent_plane", "losses", "value_bound"):
        assert imageio.imread(tmp_path / f"{name}.png").std() > 0


def test_heatmaps_refuses_other_folders(tmp_path, capsys):
    causes = {
        tmp_path: "holds no run",
        tmp_path / "x": "not a folder",
        STORED / "sac": "is a DonutWorld run and",
    }
    for folder, cause in causes.items():
        assert heatmaps.main([f"--root_dir={folder}", f"--root_dir={STORED / 'donut'}"]) == 2
        assert cause in capsys.readouterr().err


def test_the_value_bound_is_tight_for_a_model_that_only_overpays():
    env, agent = DonutWorld(), build("donut_deepmdp")
    # The world stands still and pays nothing. The model knows the first, and pays 0.1 a step.
    env.move = lambda position, action, rng: (position, np.zeros(len(position)))
    model = agent.model
    model.transition.call = lambda latent, action: Prediction(latent[None], 0 * latent[None])
    model.reward_model.call = lambda latent, action: 0.1 + 0 * latent[:, 0]
    scalars = Probes(env, agent).measure(np.random.default_rng(0))
    figures = [scalars[f"value/{name}"] for name in ("error", "bound", "lemma1_bound", "gamma_kp")]
    assert figures == pytest.approx([1, 1, 1, 0.9], rel=0.005)


def test_the_spread_ratio_is_one_for_the_true_spread():
    env = DonutWorld(noise=0.01)
    agent = build(
        "donut_deepmdp",
        "DenseTransition.gaussian = True",
        "DeepMDP.distance = @Energy()",
        "train.draws = 2",
    )
    agent.model.transition.call = lambda latent, action: Prediction(latent, 0 * latent + 0.01)
    probes = Probes(env, agent)
    probes.encode = lambda states: np.float32(states.position + 0 * states.track[..., None])
    ratio = probes.measure(np.random.default_rng(0))["probe/spread_ratio"]
    assert ratio == pytest.approx(1, abs=0.07)


@pytest.mark.usefixtures("untraced")
def test_a_run_counted_in_updates_learns_what_one_counted_in_samples_does(tmp_path):
    shared = ["train.batch_size = 4", "train.eval_episodes = 0", "train.xla = False"]
    lengths = {
        "frames": ["train.num_frames = 8"],
        "updates": ["train.num_updates = 2", "train.data = @UniformSamples()"],
    }
    summaries, weights = {}, {}
    for name, length in lengths.items():
        folder = tmp_path / name
        summaries[name] = launch.train(["gin_configs/donut_deepmdp.gin"], shared + length, folder)
        weights[name] = Checkpoints(folder / "checkpoints").load().group("agent")
    assert [(x["frames"], x["updates"]) for x in summaries.values()] == [(8, 2), (2, 2)]
    np.testing.assert_equal(weights["updates"], weights["frames"])
