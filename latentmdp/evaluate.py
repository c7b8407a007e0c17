"""Scores and films a checkpoint, in the run's own conditions or in others; or exports it."""

import sys
from collections.abc import Sequence

from latentmdp import cli


def main(argv: Sequence[str] | None = None) -> int:
    parser = cli.parser("evaluate", __doc__)
    cli.add_root_dir(parser, "the run folder", required=True)
    parser.add_argument(
        "--checkpoint", type=int, metavar="FRAMES", help="which one (default: the newest)"
    )
    cli.add_gin_param(
        parser,
        "a change to the environment or to train.eval_episodes, such as "
        "'ControlEnv.eval_angles = (-60, 60)' or 'ControlEnv.angle_error = 20'",
    )
    parser.add_argument(
        "--output_dir",
        type=cli.path,
        metavar="DIR",
        help="for the scores and the video (default: in the run's evaluations/)",
    )
    parser.add_argument(
        "--export", type=cli.path, metavar="DIR", help="write a SavedModel there instead"
    )
    args = parser.parse_args(argv)
    if args.export and (args.gin_param or args.output_dir):
        parser.error("--export takes neither --gin_param nor --output_dir")

    def command() -> None:
        cli.load_tensorflow()
        from latentmdp.trained import scoring

        if args.export:
            scoring.export(args.root_dir, args.checkpoint, args.export)
        else:
            scoring.evaluate(args.root_dir, args.checkpoint, args.gin_param, args.output_dir)

    return cli.run(command)


if __name__ == "__main__":
    sys.exit(main())
