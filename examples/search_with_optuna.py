"""Searches for C51's learning rate with Optuna, and stops the trials that fall behind.

    python examples/search_with_optuna.py runs/search 8 examples/catch.gin

That makes eight trials, each in a folder of its own.
"""

import sys
from pathlib import Path

import optuna

import latentmdp


def score(trial: optuna.Trial, root_dir: Path, gin_file: str, bindings: list[str]) -> float:
    """The last evaluation of one run."""
    rate = trial.suggest_float("learning_rate", 1e-5, 1e-2, log=True)
    returns: list[float] = []

    def falls_behind(line: dict[str, float]) -> bool:
        if "eval/return" not in line:
            return False
        returns.append(line["eval/return"])
        trial.report(returns[-1], int(line["frames"]))
        return trial.should_prune()

    folder = root_dir / f"trial{trial.number}"
    latentmdp.fit(gin_file, [*bindings, f"C51.learning_rate = {rate}"], folder, [falls_behind])
    if trial.should_prune():
        raise optuna.TrialPruned
    return returns[-1]


def main(root_dir: str, trials: str, gin_file: str, *bindings: str) -> optuna.Study:
    Path(root_dir).mkdir(parents=True)  # A finished trial of another search would report nothing.
    pruner = optuna.pruners.MedianPruner(n_startup_trials=2)
    sampler = optuna.samplers.TPESampler(seed=0)
    study = optuna.create_study(direction="maximize", pruner=pruner, sampler=sampler)
    study.optimize(lambda x: score(x, Path(root_dir), gin_file, list(bindings)), int(trials))
    print(f"The best return is {study.best_value:.3g}, with {study.best_params}.")
    return study


if __name__ == "__main__":
    main(*sys.argv[1:])
