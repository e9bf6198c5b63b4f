"""Keeps a run's parameters and subject out of what the log holds for good, where an erasure could not reach them.

A rule that spells a value out is signed with a reference in its place, which binds to the very same rule.
"""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, Self
from urllib.parse import unquote

from planchain._errors import PlanError, Refused
from planchain_schemas.details import OwnParams
from planchain_schemas.model import Model
from planchain_schemas.scope import SUBJECT, Constraint, Rule, Scope
from planchain_verifier.rules import (
    Lineage,
    Params,
    Terms,
    as_text,
    bind,
    limits,
    mark,
    with_constraints,
    with_limit,
    with_rules,
    with_texts,
)

from .own_params import set_apart

ERASED = "(erased)"

# Shorter values stand in too many texts by chance, and name nobody. Sizes are in bytes of UTF-8, because two Chinese
# characters are a whole name, and no space sets it apart.
_FEWEST_LETTERS, _FEWEST_DIGITS = 3, 5
_FOUND_INSIDE_WORDS = 6
_FOUND_WITH_OTHER_PUNCTUATION = 5  # letters and digits
_WORD = re.compile(r"[^\W_]+")
_CHARACTER = re.compile(r"(?:%[c-f][0-9a-f](?:%[89ab][0-9a-f])+|%[0-7][0-9a-f]|.)[\u0300-\u036f]*", re.I | re.S)
_NOT_FREE_TEXT = ("kind", "params", "limit_params", "goal", "source")


class Masks:
    """`params` is None once they are erased. Nothing can then be told from them, so nothing new is kept for good."""

    def __init__(self, params: Params | None, above: Collection[Scope] = ()) -> None:
        self._params, self._above = params, above
        self._telling = {name: text for name, value in (params or {}).items() if (text := _telling(value))}

    @classmethod
    def of(cls, lineage: Lineage) -> Self:
        return cls(lineage.params, [plan.scope for plan in lineage.plans])

    def text(self, text: str) -> str:
        """For a text that is only shown, or a name."""
        return ERASED if self._params is None else _marked_in_any_spelling(text, self._telling)

    def labels(self, labels: Mapping[str, str] | None) -> dict[str, str] | None:
        if not labels or self._params is None:
            return None
        return {self.text(name)[:128]: self.text(label)[:1024] for name, label in labels.items()}

    def spelled_in(self, text: str, *, certainly: bool = False) -> str | None:
        """The first parameter that the text holds in any spelling. `certainly` passes over words and short values."""
        for name in self._params or ():
            text = text.replace(mark(name), " ")
        folded = _folded(text)
        for name, value in self._telling.items():
            is_common = len(value) < _FEWEST_DIGITS or value.isalpha()
            if not (certainly and is_common) and re.search(_spellings(value), folded):
                return "the subject" if name == SUBJECT else f"the parameter `{name}`"
        return None

    def terms(self, terms: Terms) -> Terms:
        """What to sign for a root plan. Raises `PlanError` where no reference can stand for a value."""
        self._check_rest(masked := self._with_references(terms))
        return masked

    def terms_under(self, root: Scope, terms: Terms) -> tuple[Terms, OwnParams | None]:
        """The same for a child plan or a grant, with what its detail must hold. `root` is as it was signed."""
        masked, own = self._with_references(terms), None
        if SUBJECT in (self._params or ()):
            masked, own = set_apart(masked, root)
        self._check_rest(masked)
        return masked, own

    def _with_references(self, terms: Terms) -> Terms:
        if self._params is None:
            raise Refused("revoked", "The run's parameters have been erased, so its plan is final. Start a new run.")
        if not self._params:
            return terms
        masked = with_rules(terms, lambda rule: with_constraints(rule, self._referring))
        if (marked := with_rules(masked, self._with_marks)) != masked:
            masked = marked.model_copy(update={"marked": True})
        masked = self._with_limit_params(masked) if self._above else masked
        if bind(masked, self._params) != bind(terms, self._params):
            raise PlanError("a pattern holds a parameter's name between ⟨ and ⟩", hint="write the value itself")
        if isinstance(masked, Scope):
            shown = {"goal": self.text(masked.goal), "source": masked.source and self.text(masked.source)}
            return masked.model_copy(update=shown)
        return masked

    def _name_of(self, value: object) -> str | None:
        """A root plan's own constants stay, unless they could name someone."""
        for name, known in (self._params or {}).items():
            is_same = known == value and isinstance(known, bool) == isinstance(value, bool)
            if is_same and (self._above or name in self._telling):
                return name
        return None

    def _referring(self, constraint: Constraint, is_host: bool) -> Constraint:
        found = {key: self._name_of(getattr(constraint, key)) for key in ("equals", "min", "max")}
        names: dict[Any, str] = {key: param for key, param in found.items() if param}
        if not names or (is_host and not re.fullmatch(r"[\w.-]+", str(constraint.equals))):
            return constraint
        return constraint.model_copy(update={**dict.fromkeys(names), "params": (constraint.params or {}) | names})

    def _with_marks(self, rule: Rule) -> Rule:
        exact = {name: as_text(value) for name, value in (self._params or {}).items() if name in self._telling}
        return with_texts(rule, lambda text: _marked(text, exact))

    def _with_limit_params(self, terms: Terms) -> Terms:
        places: dict[str, list[tuple[str, ...]]] = {}
        for place, limit in list(limits(terms)):
            if name := self._name_of(limit):
                terms = with_limit(terms, place, 0)
                places.setdefault(name, []).append(place)
        return terms.model_copy(update={"limit_params": {key: tuple(at) for key, at in places.items()} or None})

    def _check_rest(self, masked: Terms) -> None:
        if not self._params:
            return
        # A value may be a word that a plan uses anyway, such as a tool's name, and that must not stop its run.
        inherited = {text for scope in self._above for text in _texts(scope)}
        for text in _texts(masked):
            if text not in inherited and (found := self.spelled_in(text, certainly=not self._above)):
                hint = "in a pattern write it letter for letter, or as {param: NAME}; keep it out of names"
                raise PlanError(f"the plan spells out {found}, which could then never be erased", hint=hint)


def masked_terms(lineage: Lineage, terms: Terms) -> tuple[Terms, dict[str, OwnParams]]:
    """What to sign for a child plan or a grant, and what to add to its detail."""
    if not lineage.root.params:
        return terms, {}
    masked, own = Masks.of(lineage).terms_under(lineage.root.scope, terms)
    return masked, {"own_params": own} if own else {}


def masked_fields(lineage: Lineage, fields: dict[str, Any]) -> dict[str, Any]:
    """The labels of a record that an agent or its owner signs in the run."""
    if not lineage.root.params:
        return fields
    masks = Masks.of(lineage)
    by_field: dict[str, Callable[[Any], object]] = {
        "context": masks.labels,
        "disposition": lambda text: masks.text(text)[:1024],
    }
    return {name: by_field[name](value) if name in by_field else value for name, value in fields.items()}


def _telling(value: Any) -> str | None:
    text, fewest = as_text(value).strip(), _FEWEST_LETTERS if isinstance(value, str) else _FEWEST_DIGITS
    is_amount = isinstance(value, bool) or not (isinstance(value, str) or text.isdigit())
    return text if _size(text) >= fewest and not is_amount else None


def _size(value: str) -> int:
    return len(value.encode(errors="replace"))


def _apart(pattern: str, value: str) -> str:
    """A short value is found only as a word of its own."""
    return pattern if _size(value) >= _FOUND_INSIDE_WORDS else rf"(?<![^\W_]){pattern}(?![^\W_])"


def _spellings(value: str) -> str:
    """A pattern for folded text. It finds `Zoe Quinn` in `zoe_quinn` too."""
    words = _WORD.findall(folded := _folded(value))
    choices = [re.escape(folded) or "(?!)"]
    if sum(map(len, words)) >= _FOUND_WITH_OTHER_PUNCTUATION:
        choices.append(r"[\W_]{0,3}".join(words))
    return _apart(f"(?:{'|'.join(choices)})", value)


def _longest_first(values: Mapping[str, str]) -> list[str]:
    """Where values overlap, the longest wins. Of equal ones, every process must choose the same."""
    return sorted(values, key=lambda name: (-len(values[name]), name == SUBJECT, name))


def _marked(text: str, values: Mapping[str, str]) -> str:
    """Letter for letter, so that binding gives the same text again. A mark that is there already stays."""
    if not any(value in text for value in values.values()):
        return text
    names = _longest_first(values)
    choices = (f"({re.escape(mark(name))}|{_apart(re.escape(values[name]), values[name])})" for name in names)
    return re.sub("|".join(choices), lambda found: mark(names[(found.lastindex or 1) - 1]), text)


def _marked_in_any_spelling(text: str, values: Mapping[str, str]) -> str:
    whole = _folded(text)
    if not any(all(word in whole for word in _WORD.findall(_folded(value))) for value in values.values()):
        return text  # as most labels of most calls are
    names = _longest_first(values)
    pattern = "|".join(f"({re.escape(_folded(mark(name)))}|{_spellings(values[name])})" for name in names)
    characters = [(_folded(found[0]), found.span()) for found in _CHARACTER.finditer(text)]
    spans = [span for folded, span in characters for _ in folded]  # where each folded character came from
    parts: list[str] = []
    done = 0
    for found in re.finditer(pattern, "".join(folded for folded, _ in characters)):
        parts += (text[done : spans[found.start()][0]], mark(names[(found.lastindex or 1) - 1]))
        done = spans[found.end() - 1][1]
    return "".join((*parts, text[done:]))


def _folded(text: str) -> str:
    """Without case and accents, or what a URL, a glob or a regex would escape it with."""
    plain = unicodedata.normalize("NFKD", unquote(text).replace("\\", "")).upper().casefold()
    return plain if plain.isascii() else "".join(part for part in plain if not unicodedata.combining(part))


def _texts(part: object) -> Iterator[str]:
    if isinstance(part, str):
        yield part
    elif isinstance(part, Model):
        yield from _texts([value for name, value in part if name not in _NOT_FREE_TEXT])
    elif isinstance(part, dict):
        yield from _texts([*part, *part.values()])
    elif isinstance(part, list | tuple):
        yield from (text for item in part for text in _texts(item))
