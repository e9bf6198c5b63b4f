"""A plan as a tree whose every value knows where it stands, so that a mistake can name its place and its fix."""

import difflib
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple, TypeAlias

from planchain._errors import PlanError
from planchain_schemas.errors import Malformed
from planchain_schemas.values import MAX_INT, Number, is_amount, number
from planchain_verifier.explain import flow, printable

Scalar: TypeAlias = bool | int | Decimal | str | None

_AMOUNT = re.compile(r"\$?(?P<digits>[0-9]+(_[0-9]+)*(\.[0-9]+)?|[0-9]{1,3}(,[0-9]{3}){2,})")
# YAML reads these as numbers, which would lose what makes them a postal code, a phone number or an address.
_NUMBER_OR_CODE = re.compile(r"\+[0-9]+|-?0[0-9]+|0x[0-9a-fA-F]+|0o[0-7]+")


def code(text: str) -> str:
    return f"`{printable(text, 80)}`"


def suggest(word: str, choices: Collection[str]) -> str:
    """The likely fix for a word that is not among the choices."""
    if close := difflib.get_close_matches(word[:80].lower(), choices, n=1):
        return f"did you mean {code(close[0])}?"
    return "use one of " + ", ".join(map(code, sorted(choices)[:24])) if choices else "there is none to choose from"


def _keyword(key: str) -> str:
    return re.sub(r"[- ]|(?<=[a-z])(?=[A-Z])", "_", key).lower()


class Mistake(NamedTuple):
    """Valid, but it cannot do what it seems to say. In a restriction it is refused; elsewhere it fails closed."""

    error: PlanError
    code: str
    restricts: bool = True


@dataclass(frozen=True, slots=True)
class Node:
    value: "Scalar | list[Node] | dict[str, Node]"
    file: str | None = None
    line: int | None = None
    keys: str = ""  # the way here, for a plan that has no lines
    plain: str | None = None  # the text of a scalar that YAML had without quotes
    key_line: int | None = None  # of the key whose value this is
    folded: bool = False  # YAML made it from several lines

    def error(self, problem: str, hint: str | None = None) -> PlanError:
        if self.line is None and self.keys:
            problem = f"{printable(self.keys)}: {problem}"
        return PlanError(problem, file=self.file, line=self.line, hint=hint)

    def key_error(self, problem: str, hint: str | None = None) -> PlanError:
        return self.at_key().error(problem, hint)

    def at_key(self) -> "Node":
        return replace(self, line=self.key_line or self.line)

    def expected(self, what: str, hint: str | None = None) -> PlanError:
        if isinstance(self.value, dict | list):
            found = "a map" if isinstance(self.value, dict) else "a list"
        else:
            found = "nothing" if self.value is None else code(self.plain or flow(self.value))
        return self.error(f"expected {what}, found {found}", hint)

    @property
    def blank(self) -> bool:
        """A key with nothing after it, as when all that it held is commented out."""
        return self.plain == ""

    def says(self, keyword: str) -> bool:
        return isinstance(self.value, str) and self.value.lower() == keyword

    def entries(self, what: str = "a map") -> dict[str, "Node"]:
        if self.blank:
            return {}
        if not isinstance(self.value, dict):
            unspaced = isinstance(self.value, str) and re.match(r"\w+:\S", self.value)
            raise self.expected(what, "put a space after the colon" if unspaced else None)
        return self.value

    def fields(self, known: Collection[str], what: str = "a map") -> dict[str, "Node"]:
        """The entries by keyword. Null is the same as absent."""
        fields: dict[str, Node] = {}
        for key, node in self.entries(what).items():
            keyword = _keyword(key)
            if keyword not in known:
                if "\xa0" in key:
                    raise node.key_error(code(key), "type a plain space in place of each no-break space")
                if node.blank and re.match(r"\w+:\S", key):
                    raise node.key_error(code(key), "put a space after the colon")
                if node.blank and node.line == self.line and not difflib.get_close_matches(keyword, known):
                    raise node.key_error(code(key), "a comma starts a new key: put [brackets] around a list")
                raise node.key_error(code(key), suggest(keyword, known))
            if keyword in fields:
                raise node.key_error(f"{code(key)} appears twice", "join the two into one")
            fields[keyword] = node
        return {keyword: node for keyword, node in fields.items() if node.value is not None or node.blank}

    def keywords(self) -> dict[str, "Node"]:
        """As `fields`, but unchecked and with the nulls."""
        return {_keyword(key): node for key, node in self.value.items()} if isinstance(self.value, dict) else {}

    def children(self) -> list["Node"]:
        if isinstance(self.value, dict):
            return list(self.value.values())
        return self.value if isinstance(self.value, list) else []

    def items(self) -> list["Node"]:
        """One item may stand for a list of one."""
        return self.value if isinstance(self.value, list) else [] if self.blank else [self]

    def text(self, what: str = "text") -> str:
        """A scalar as it was written: where text is wanted, `true` and `1.10` are text."""
        if self.value is None or isinstance(self.value, dict | list):
            braces = isinstance(self.value, dict) and self.line is not None
            raise self.expected(what, "put quotes around text that holds `: ` or starts with `{`" if braces else None)
        return self.plain or (self.value if isinstance(self.value, str) else flow(self.value))

    def choice(self, *keywords: str) -> str:
        word = self.text(" or ".join(map(code, keywords)))
        if word.lower() not in keywords:
            raise self.error(code(word), suggest(word, keywords))
        return word.lower()

    def flag(self) -> bool:
        return self.choice("true", "false", "yes", "no", "on", "off") in ("true", "yes", "on")

    def scalar(self) -> Scalar:
        """A value to compare with an argument, where its type matters."""
        if self.blank or isinstance(self.value, dict | list):
            raise self.expected("a value")
        if self.plain and _NUMBER_OR_CODE.fullmatch(self.plain):
            raise self.error(
                f"{code(self.plain)} could be a number or text", "put quotes around text, or write the number plainly"
            )
        return self.value

    def amount(self) -> Number:
        value = self.value
        if isinstance(value, str) and (written := _AMOUNT.fullmatch(value.strip())):
            value = self.exact(written["digits"].replace(",", ""))
        if isinstance(value, bool) or not isinstance(value, int | Decimal) or not is_amount(value):
            raise self.expected("a number of zero or more", "write it in digits alone, such as 2000 or 2.50")
        return value

    def count(self) -> int:
        value = self.amount()
        if not isinstance(value, int):
            raise self.expected(f"a whole number from 0 to {MAX_INT}")
        return value

    def exact(self, digits: str) -> Number:
        try:
            return number(Decimal(digits))
        except InvalidOperation:
            raise self.error("the number is too large") from None
        except Malformed as error:
            raise self.error(str(error)) from None

    def data(self) -> Any:
        if isinstance(self.value, dict):
            return {key: node.data() for key, node in self.value.items()}
        return [node.data() for node in self.value] if isinstance(self.value, list) else self.scalar()
