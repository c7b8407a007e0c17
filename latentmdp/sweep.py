"""Runs a study, here or on Slurm. Running it again does only what is unfinished."""

import sys
from collections.abc import Sequence

from latentmdp import cli


def main(argv: Sequence[str] | None = None) -> int:
    parser = cli.parser("sweep", __doc__)
    cli.add_gin_file(parser, "a study, such as gin_configs/smoke.gin", required=False)
    cli.add_gin_param(parser, "one more binding, of the study or of all its runs")
    cli.add_root_dir(parser, "the study's folder", required=True)
    parser.add_argument("--slurm", action="store_true", help="submit a job array, and return")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--dry_run", action="store_true", help="check and list the runs only")
    instead.add_argument("--status", action="store_true", help="show progress and failures only")
    cli.add_trust_code(parser)
    cli.add_accept_edits(parser)
    args = parser.parse_args(argv)
    if not (args.gin_file or args.status):
        parser.error("give a --gin_file, or ask for the --status")

    def command() -> None:
        if args.status:
            from latentmdp.studies import status

            return status.show(args.root_dir)
        cli.load_tensorflow()
        from latentmdp.config import trust
        from latentmdp.studies import launch

        options = args.slurm, args.dry_run, args.accept_edits
        with trust.granting(args.trust_code):
            return launch.sweep(args.gin_file, args.gin_param, args.root_dir, *options)

    return cli.run(command)


if __name__ == "__main__":
    sys.exit(main())
