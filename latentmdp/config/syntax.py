"""gin's parser, with words that have lost their quotes, and with dicts that lose no item."""

import ast
import io
import re
import shlex
import tokenize
from typing import Any

from gin import config_parser

from latentmdp.config.statements import Macro, Reference, Word

# Such as cheetah_run, ALE/Pong-v5 or Ms. Pac-Man, when it is a whole value or a whole item.
_WORD = re.compile(r"[\w./~+-]+(?: +[\w./~+-]+)*(?=\s*(?:[,:\])}#]|$))")
_FORM = "A binding reads Name.parameter = value, with strings in straight quotes, saved as UTF-8."


class GinSyntaxError(Exception):
    """The text is not gin. `line` counts from 1."""

    def __init__(self, message: str, line: int | None) -> None:
        super().__init__(message)
        self.line = line


def parse(text: str, words: bool, typed: bool) -> list[Any]:
    """gin's own statements.

    Args:
        text: What to parse.
        words: Whether text without quotes is read as a `Word`.
        typed: Whether the text came through a shell, so that advice should be quoted for one.
    """
    line: int | None = 1
    try:
        return list(_Parser(text, words))
    except SyntaxError as error:
        cause, line = error.msg.splitlines()[0], error.lineno
    except tokenize.TokenError as error:
        cause, line = error.args[0], min(error.args[1][0], len(text.splitlines()))
    except RecursionError:
        cause = "Its brackets are nested too deeply"
    if cause.startswith("malformed node"):
        cause = "The value is not a number, a string, a list, a dict or a @reference"
    advice = _advice(text) if typed else ""
    raise GinSyntaxError(f"gin syntax error: {cause.rstrip('.')}. {_FORM}{advice}", line)


def as_flag(binding: str) -> str:
    """The flag that gives this binding, quoted so that a shell leaves it whole."""
    plain = not re.search(r'["$`\\!]', binding)
    return "--gin_param=" + (f'"{binding}"' if plain else shlex.quote(binding))


def _advice(text: str) -> str:
    """The line that was probably meant."""
    match = re.fullmatch(r"""['"\s]*([\w./]+)\s*=(.+)""", text)
    value = match[2].strip(" '\"‘’“”") if match else ""
    if not match or not value or value[0] in "([{@%=":
        return ""
    if re.fullmatch(r"\d{1,3}(,\d{3})+", value):
        return (
            f" For a number, type {as_flag(match[1] + ' = ' + value.replace(',', '_'))}; "
            "a list needs brackets."
        )
    if "," in value:
        return f" For a list, type {as_flag(f'{match[1]} = [{value}]')}."
    if _is_python(value):
        return f" Type {as_flag(f'{match[1]} = {value}')}."
    return f" For a string, type {as_flag(f'{match[1]} = {value!r}')}."


def _is_python(text: str) -> bool:
    try:
        ast.literal_eval(text)
    except (SyntaxError, ValueError, TypeError):
        return False
    return True


class _Delegate(config_parser.ParserDelegate):
    def configurable_reference(self, scoped_configurable_name: str, evaluate: bool) -> Reference:
        return Reference(scoped_configurable_name, evaluate)

    def macro(self, macro_name: str) -> Macro:
        return Macro(macro_name)


class _Parser(config_parser.ConfigParser):
    def __init__(self, text: str, words: bool) -> None:
        super().__init__(io.StringIO(text + "\n"), _Delegate())
        self._words = words
        self._keys: list[set[Any]] = []  # Those seen so far in each value that is still open.

    def parse_value(self) -> Any:
        token = self.current_token
        row, column = token.start
        word = self._words and token.type != tokenize.STRING and _WORD.match(token.line, column)
        if word and word[0].startswith(token.string) and not _is_python(word[0]):
            while self.current_token.start < (row, word.end()):
                self._advance()
            return Word(word[0])
        self._keys.append(set())
        value = super().parse_value()
        self._keys.pop()
        return value

    def _parse_dict_item(self) -> tuple[Any, Any]:
        location = self._current_location()
        key, value = super()._parse_dict_item()
        name = key.text if isinstance(key, Word) else key
        try:
            repeated = name in self._keys[-1]
        except TypeError:
            raise GinSyntaxError(
                f"{key!r} cannot be a key of a dict. A list reads [1, 2], and a dict "
                "{'name': 1}.",
                location.line_num,
            ) from None
        if repeated:
            raise GinSyntaxError(f"The dict has the key {key!r} twice.", location.line_num)
        self._keys[-1].add(name)
        return key, value
