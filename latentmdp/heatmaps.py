"""Draws latent distances: DeepMDP's Figs. 4, 5 and 9 on DonutWorld, nearest frames elsewhere."""

import sys
from collections.abc import Sequence

from latentmdp import cli


def main(argv: Sequence[str] | None = None) -> int:
    parser = cli.parser("heatmaps", __doc__)
    cli.add_root_dir(parser, "a run; give it again for each other", required=True, action="append")
    parser.add_argument(
        "--output_dir",
        type=cli.path,
        metavar="DIR",
        help="where the pictures go (default: the first run's folder)",
    )
    args = parser.parse_args(argv)

    def command() -> None:
        cli.load_tensorflow()
        from latentmdp.runs import figures

        figures.draw(args.root_dir, args.output_dir or args.root_dir[0])

    return cli.run(command)


if __name__ == "__main__":
    sys.exit(main())
