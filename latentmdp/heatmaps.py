"""Draws latent distances: DeepMDP's Figs. 4, 5 and 9 on DonutWorld, nearest frames elsewhere."""

import sys
from collections.abc import Sequence
from pathlib import Path

from latentmdp import cli


def main(argv: Sequence[str] | None = None) -> int:
    parser = cli.parser("heatmaps", __doc__)
    cli.add_root_dir(
        parser, "a run; give it again for each other", required=True, action="append", type=str
    )
    parser.add_argument(
        "--output_dir",
        metavar="DIR",
        help="where the pictures go (default: the first run's folder)",
    )
    cli.add_trust_code(parser)
    args = parser.parse_args(argv)
    folders = [Path(folder).expanduser() for folder in args.root_dir]

    def command() -> None:
        cli.load_tensorflow()
        from latentmdp.api import figures
        from latentmdp.config import trust

        with trust.granting(args.trust_code):
            figures.draw(folders, Path(args.output_dir or folders[0]).expanduser())

    return cli.run(command)


if __name__ == "__main__":
    sys.exit(main())
