"""Trains an agent. Running the same command again resumes the run."""

import argparse
import sys
from collections.abc import Sequence

from latentmdp import cli


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "python -m latentmdp.train", description=__doc__, allow_abbrev=False
    )
    parser.add_argument(
        "--gin_file",
        "--gin_files",
        action="append",
        required=True,
        metavar="FILE",
        help="a config, such as gin_configs/rcb_walker.gin; later ones override earlier ones",
    )
    parser.add_argument(
        "--gin_param",
        "--gin_bindings",
        action="append",
        default=[],
        metavar="BINDING",
        help="one more binding, such as 'train.seed = 1'; these override the files",
    )
    parser.add_argument(
        "--root_dir",
        "--base_dir",
        metavar="DIR",
        help="the run folder (default: runs/CONFIG-seedSEED-DIGEST)",
    )
    args = parser.parse_args(argv)

    def command() -> None:
        cli.load_tensorflow()
        from latentmdp.runs import launch

        launch.train(args.gin_file, args.gin_param, args.root_dir)

    return cli.run(command)


if __name__ == "__main__":
    sys.exit(main())
