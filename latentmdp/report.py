"""Compares the runs under a folder: report.html, with its figures as PDF and its tables as CSV."""

import sys
from collections.abc import Sequence

from latentmdp import cli


def main(argv: Sequence[str] | None = None) -> int:
    parser = cli.parser("report", __doc__)
    cli.add_root_dir(parser, "a study, a run, or any folder that holds some", required=True)
    parser.add_argument(
        "--output_dir", type=cli.path, metavar="DIR", help="where it goes (default: --root_dir)"
    )
    parser.add_argument(
        "--metric",
        metavar="NAME",
        help="any name in metrics.jsonl, such as probe/pose_r2 (default: each run's usual score)",
    )
    args = parser.parse_args(argv)

    def command() -> None:
        from latentmdp.studies.reports import page

        page.write(args.root_dir, args.output_dir or args.root_dir, args.metric)

    return cli.run(command)


if __name__ == "__main__":
    sys.exit(main())
