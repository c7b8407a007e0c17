"""Users' names for LaTeX and for matplotlib. Only `$…$` in a method's name is not plain text."""

import functools
import re
import unicodedata

from matplotlib.mathtext import MathTextParser

# As in Markdown, the dollar signs touch the formula, so that "$5 or $6" holds none.
_FORMULA = re.compile(r"(?<!\\)\$(?!\s)([^$%#&\n]+)(?<![\s\\])\$")
_SYMBOLS = {"±": r"\pm", "×": r"\times", "−": "-", "†": r"^\dagger", "²": "^2"} | {
    letter: "\\" + (name.lower() if letter.islower() else name.capitalize())
    for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
    for name in [unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")]
}
_IN_FORMULAS = str.maketrans({character: f"{x} " for character, x in _SYMBOLS.items()})
_IN_TEXT = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # These could extend a line's end.
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " "}
    | {character: f"${x}$" for character, x in _SYMBOLS.items()}
)


def latex(text: str, formulas: bool = False) -> str:
    return "".join(
        f"${piece.translate(_IN_FORMULAS)}$" if index % 2 else piece.translate(_IN_TEXT)
        for index, piece in enumerate(_pieces(text) if formulas else [text])
    )


def drawn(text: str, formulas: bool = False) -> str:
    """For a figure's labels."""
    return "".join(
        f"${piece}$" if index % 2 else piece.replace("$", r"\$")
        for index, piece in enumerate(_pieces(text) if formulas else [text])
    )


@functools.cache
def _pieces(name: str) -> list[str]:
    """Text and formulas in turn.

    A formula is one that matplotlib can draw. That leaves out every command of TeX's that reads a
    file or defines something.
    """
    pieces = _FORMULA.split(name)
    try:
        for formula in pieces[1::2]:
            MathTextParser("path").parse(f"${formula}$")
    except (ValueError, RecursionError):
        return [name]
    return pieces
