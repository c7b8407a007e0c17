"""Scores and films a checkpoint, in its own conditions or in others; or exports or records it."""

import sys
from collections.abc import Sequence

from latentmdp import cli


def main(argv: Sequence[str] | None = None) -> int:
    parser = cli.parser("evaluate", __doc__)
    cli.add_root_dir(parser, "the run folder", required=True)
    parser.add_argument(
        "--checkpoint", type=int, metavar="FRAMES", help="which one (default: the newest)"
    )
    cli.add_gin_file(parser, "a preset for the environment, or of test conditions", required=False)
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
    parser.add_argument(
        "--record",
        type=cli.path,
        metavar="DIR",
        help="write train.eval_episodes episodes there instead, as a Minari dataset",
    )
    parser.add_argument(
        "--random_actions",
        type=float,
        default=0.0,
        metavar="SHARE",
        help="with --record, the share of actions that are random (default: 0)",
    )
    cli.add_trust_code(parser)
    args = parser.parse_args(argv)
    args.gin_param[:0] = [f"include {file!r}" for file in args.gin_file or ()]
    if args.export and (args.gin_param or args.output_dir or args.record):
        parser.error("--export takes none of --gin_file, --gin_param, --output_dir and --record")
    if args.record and args.output_dir:
        parser.error("--record takes no --output_dir")
    if not 0 <= args.random_actions <= (1 if args.record else 0):
        parser.error("--random_actions is a share from 0 to 1, and needs --record")

    def command() -> None:
        cli.load_tensorflow()
        from latentmdp.api import recording, scoring
        from latentmdp.config import trust

        run = args.root_dir, args.checkpoint
        with trust.granting(args.trust_code):
            if args.export:
                scoring.export(*run, args.export)
            elif args.record:
                recording.record(*run, args.gin_param, args.record, args.random_actions)
            else:
                scoring.evaluate(*run, args.gin_param, args.output_dir)

    return cli.run(command)


if __name__ == "__main__":
    sys.exit(main())
