"""What model use costs, and whether a runtime can count it. A budget that nothing counts would never be reached."""

from collections.abc import Collection, Mapping
from decimal import Decimal
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from planchain._errors import PlanchainError
from planchain_schemas.errors import Malformed
from planchain_schemas.values import Number, is_amount, normalise, number
from planchain_verifier.explain import printable
from planchain_verifier.rules import Lineage

Price = float | Decimal | Mapping[str, float | Decimal]  # dollars for a million tokens
Prices = Mapping[str, Price] | Literal["reported"]

_EXAMPLE = '`prices={"MODEL": {"input": 3, "output": 15}}`, in dollars for a million tokens'


class Tokens(NamedTuple):
    total: int
    output: int | None = None  # of the total; None if the runtime does not say
    cached: int = 0  # of the input, those read from the provider's cache

    def plus(self, other: "Tokens") -> "Tokens":
        output = None if self.output is None or other.output is None else self.output + other.output
        return Tokens(self.total + other.total, output, self.cached + other.cached)


class _Rates(NamedTuple):
    input: Number
    output: Number
    cached: Number


class Costs:
    """`reports` is what the runtime counts. With `prices="reported"` the application reports the rest itself.

    `give_prices` and `give_tokens` tell this runtime's user how to supply what is missing.
    """

    give_prices = f'give {_EXAMPLE}, or `prices="reported"` if you report the cost with `run.spend`'
    give_tokens = 'have it report usage, or report that with `run.spend` and give `prices="reported"`'

    def __init__(self, prices: Prices | None = None, reports: Collection[str] = ("tokens",)) -> None:
        self._reports, self._reported_elsewhere = reports, prices == "reported"
        given = {} if prices is None or prices == "reported" else prices
        if not isinstance(given, Mapping) or not all(isinstance(model, str) for model in given):
            raise PlanchainError(f"`prices` must map models' names to their prices, as in {_EXAMPLE}")
        self._rates = {model: _rates(model, price) for model, price in given.items()}
        self._missed: dict[str | None, Collection[str]] = {}  # by model: what its latest response left uncounted

    def count(self, model: str | None, tokens: Tokens | None, usd: float | Decimal | None) -> Number:
        """A response's cost: by the prices given, or else as the runtime says."""
        if tokens and (rates := self._rates_of(model)):
            usd = _cost(tokens, rates)
        self._missed.pop(None, None)  # from before the model's name was known
        self._missed[model] = ("tokens", "usd") if tokens is None else ("usd",) if usd is None else ()
        return number(round(Decimal(number(usd or 0)), 12))

    def uncounted(self, lineage: Lineage, model: str | None) -> str | None:
        """Why a budget of this lineage would not hold while `model` is in use, and how to mend that."""
        if self._reported_elsewhere or lineage.root.rules == 1:  # such a run began before this was an error
            return None
        for plan in lineage.budgeted:
            for unit in ("tokens", "usd"):
                if getattr(plan.scope.budget, unit) is not None and (cause := self._cause(unit, model)):
                    return f'`budget.{unit}` of "{printable(plan.scope.goal, 100)}" cannot be measured: {cause}'
        return None

    def _cause(self, unit: str, model: str | None) -> str | None:
        if "tokens" not in self._reports:
            return f"the runtime reports no model use. Remove that budget, or {self.give_tokens}"
        for name, missed in list(self._missed.items()):
            if "tokens" in missed:
                return f"{_named(name)} reported no tokens. Remove that budget, or {self.give_tokens}"
            if unit in missed:
                return f"{_named(name)} has no price. Remove that budget, or {self.give_prices}"
        if unit not in self._reports and not (self._rates if model is None else self._rates_of(model)):
            lacking = "the runtime reports no cost" if model is None else f"{_named(model)} has no price"
            return f"{lacking}. Remove that budget, or {self.give_prices}"
        return None

    def _rates_of(self, model: str | None) -> _Rates | None:
        """By its name, or else by the longest pattern that matches."""
        matching = (pattern for pattern in self._rates if fnmatchcase(model or "", pattern))
        return self._rates.get(model or "") or self._rates.get(max(matching, key=len, default=""))


def _rates(model: str, price: object) -> _Rates:
    try:
        read = normalise(price)
    except Malformed:
        read = None
    rates = {"cached": read.get("input"), **read} if isinstance(read, dict) else dict.fromkeys(_Rates._fields, read)
    amounts = {
        name: rate
        for name, rate in rates.items()
        if isinstance(rate, int | Decimal) and not isinstance(rate, bool) and is_amount(rate)
    }
    if not amounts.keys() == rates.keys() == set(_Rates._fields):
        raise PlanchainError(
            f"the price of {model!r} must be a number of dollars for a million tokens, "
            "or a map with such numbers for `input`, `output` and perhaps `cached`"
        )
    return _Rates(**amounts)


def _cost(tokens: Tokens, rates: _Rates) -> Decimal:
    if tokens.output is None:  # too much is safer than too little
        return Decimal(tokens.total * max(rates)) / 10**6
    uncached = max(0, tokens.total - tokens.output - tokens.cached)
    return Decimal(uncached * rates.input + tokens.cached * rates.cached + tokens.output * rates.output) / 10**6


def _named(model: str | None) -> str:
    return f"the model {printable(model, 100)}" if model else 'a model with no name, which only "*" matches,'
