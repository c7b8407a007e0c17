"""For each shipped environment, the binding that chooses its task."""

TASK_BINDINGS = {
    "ControlEnv": "ControlEnv.task",
    "AtariEnv": "AtariEnv.game",
    "GymEnv": "GymEnv.id",
}
