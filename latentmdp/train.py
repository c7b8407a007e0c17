"""Trains an agent. Running the same command again resumes the run."""

import sys
from collections.abc import Sequence

from latentmdp import cli


def main(argv: Sequence[str] | None = None) -> int:
    parser = cli.parser("train", __doc__)
    cli.add_gin_file(
        parser,
        "a config, such as gin_configs/rcb_walker.gin; later ones override earlier ones",
        required=True,
    )
    cli.add_gin_param(
        parser, "one more binding, such as 'train.seed = 1'; these override the files"
    )
    cli.add_root_dir(parser, "the run folder (default: runs/CONFIG-seedSEED-DIGEST)", type=str)
    parser.add_argument(
        "--profile",
        action="store_true",
        help="write a TensorFlow profile of the first ticks that learn, for TensorBoard",
    )
    cli.add_trust_code(parser)
    cli.add_accept_edits(parser)
    args = parser.parse_args(argv)

    def command() -> None:
        cli.load_tensorflow()
        from latentmdp.config import trust
        from latentmdp.runs import launch

        with trust.granting(args.trust_code):
            launch.train(
                args.gin_file, args.gin_param, args.root_dir, args.profile, args.accept_edits
            )

    return cli.run(command)


if __name__ == "__main__":
    sys.exit(main())
