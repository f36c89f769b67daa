"""Placeholders in a user's deck: `{{ name }}`, or `{{ name:.4f }}` with a format.

Nothing else is interpreted, so Lua's `{{1, 2}, {3, 4}}` and a shell's `${HOME}` pass through.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from active_rmi.data.parameter import NUMBER_FORMAT
from active_rmi.errors import InputError

ESCAPE = "If the braces are the deck's own, put a space between them."
LITERALS = ("true", "false", "nil")  # in Lua, {{ true }} is a table within a table


@dataclass(frozen=True)
class Placeholder:
    where: str
    name: str
    format: str

    def check_fits(self, value: object) -> None:
        """Python widens a field that is too narrow, and a code that reads by column then loses digits."""
        width, text = re.match(r"[<>]?[+ ]?#?0*(\d*)", self.format), _written(value, self.format, self.where)
        if width and width[1] and len(text) > int(width[1]):
            raise InputError(
                f"{self.where}: {{{{ {self.name}:{self.format} }}}} would write {text}, which is {len(text)} "
                f"characters in a width of {width[1]}. Give it fewer digits or more width."
            )


@dataclass(frozen=True)
class Deck:
    """A template's text, or one word of a command."""

    name: str
    text: str

    def placeholders(self, known: Collection[str]) -> Iterator[Placeholder]:
        for match in self._pattern(known).finditer(self.text):
            name, rest = match["name"], match["rest"].strip()
            well_formed = not rest or re.fullmatch(f":{NUMBER_FORMAT}", rest)
            if name not in known and (not well_formed or name in LITERALS):
                continue
            line = self.text.count("\n", 0, match.start()) + 1
            where = f"{self.name}, line {line}" if "\n" in self.text else self.name
            if name not in known:
                raise InputError(
                    f"{where}: unknown placeholder {match[0]}. The names are {', '.join(known)}. {ESCAPE}"
                )
            if not well_formed:
                raise InputError(
                    f"{where}: {match[0]} is not a name with at most a number format, "
                    f"such as {{{{ {name}:.4f }}}}. Do any arithmetic outside the braces. {ESCAPE}"
                )
            yield Placeholder(where, name, rest[1:])

    def rendered(self, values: Mapping[str, object]) -> str:
        def replacement(match: re.Match[str]) -> str:
            if match["name"] not in values:
                return match[0]
            text = _written(values[match["name"]], match["rest"].strip()[1:], match[0])
            follows_minus = self.text.endswith("-", 0, match.start()) and text.startswith("-")
            return f" {text}" if follows_minus and self.name.endswith(".lua") else text  # -- starts a comment

        return self._pattern(values).sub(replacement, self.text)

    @staticmethod
    def _pattern(known: Collection[str]) -> re.Pattern[str]:
        names = [*map(re.escape, sorted(known, key=len, reverse=True)), r"[^\W\d]\w*"]
        name = rf"(?P<name>{'|'.join(names)})(?!\w)"
        return re.compile(rf"\{{\{{[ \t]*{name}(?P<rest>[^{{}},;=\n]{{0,80}})\}}\}}")


def _written(value: object, number_format: str, placeholder: str) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    try:
        return format(value, number_format)  # with no format, the shortest text that reads back exactly
    except (TypeError, ValueError) as error:
        raise InputError(f"{placeholder} cannot write {value!r}: {error}.") from error
