"""A tiny run of each agent, with workers, evaluations and videos, for stopping and resuming."""

from pathlib import Path

_SHARED = ["train.batch_size = 4", "train.threads = 1", "train.xla = False"]
# A config and its bindings. Checkpoints fall between logged lines and in mid-episode, and the
# replays wrap several times.
RUNS = {
    "sac": [
        "gin_configs/rcb_walker.gin",
        "ControlEnv.task = 'reacher_easy'",
        "ControlEnv.image_size = 12",
        "ControlEnv.episode_frames = 26",
        "ControlEnv.eval_angles = (-45, 45)",
        "ControlEnv.distractors = [@Camera(), @Tilt(), @Colors(), @Lighting(), @Background()]",
        "Camera.yaw = 20\nCamera.zoom_out = 0.3\nCamera.speed = 0.1\nCamera.speed_noise = 0.03",
        "Tilt.roll = 20\nColors.step = 0.01",
        "Encoder.convolutions = [(4, 3, 2)]",
        "Encoder.latent_size = 4",
        "SAC.hidden = (8,)",
        "SAC.n_step = 2",
        "SAC.max_shift = 1",
        "DenseTransition.hidden = (4,)",
        "RewardModel.hidden = (4,)",
        "train.num_envs = 2",
        "train.warmup_frames = 20",
        "train.replay_capacity = 40",
    ],
    "c51": [
        "gin_configs/deepmdp_atari.gin",
        "AtariEnv.game = 'qbert'",
        "AtariEnv.sticky_actions = True",
        "AtariEnv.image_size = 12",
        "AtariEnv.episode_frames = 280",
        "Encoder.convolutions = [(4, 4, 4)]",
        "C51.hidden = (4,)",
        "C51.atoms = 5",
        "C51.target_period = 7",
        "C51.epsilon_decay = (20, 300)",
        "RewardModel.hidden = (4,)",
        "train.num_envs = 2",
        "train.warmup_frames = 20",
        "train.replay_capacity = 20",
    ],
    "donut": [
        "gin_configs/donut_deepmdp.gin",
        "DonutWorld.noise = 0.1",
        "DenseTransition.hidden = (4,)",
        "RewardModel.hidden = (4,)",
    ],
}
_SCHEDULE = ["train.log_every = 44", "train.checkpoint_every = 28", "train.eval_every = 300"]
_SCHEDULE += ["train.eval_episodes = 1", "train.num_frames = 800"]


def arguments(agent: str, folder: Path, *bindings: str) -> list[str]:
    """The flags of an agent's tiny run."""
    config, *own = RUNS[agent]
    parameters = [*own, *_SHARED, *_SCHEDULE, *bindings]
    flags = [f"--gin_file={config}", f"--root_dir={folder}"]
    return flags + [f"--gin_param={parameter}" for parameter in parameters]
