"""Which runs a page draws, and which runs lie behind each of its figures. What went wrong comes before what is new."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from heapq import heappush, heappushpop
from itertools import chain, groupby, islice, zip_longest

from planchain._views.history.report import SHARES_SHOWN, Labels, Report, Totals
from planchain._views.history.timeline import CODES, gravity
from planchain_schemas.values import Number

from . import drawing

_FIRST_FEW = 3  # runs of each figure of each row, before any figure has more
# The figures that count something that went wrong, the gravest first.
_TROUBLES = ("code:denied", "strayed", "widenings", "observed", *(f"code:{code}" for code in CODES if gravity(code)))
_TROUBLES += ("ended:revoked", "questions", "failures")


@dataclass
class Behind:
    """The runs that make up one figure."""

    number: int  # among the page's figures
    runs: int = 0
    _most: list[tuple[Number, int, str]] = field(default_factory=list)

    def add(self, run: str, position: int, share: Number) -> None:
        self.runs += 1
        (heappush if len(self._most) < drawing.RUNS else heappushpop)(self._most, (share, position, run))

    @property
    def most(self) -> dict[str, Number]:
        """Those with the largest share of it, and of equal ones the latest."""
        return {run: share for share, _, run in sorted(self._most, reverse=True)}

    def named(self, drawn: Container[str], count: int) -> dict[str, Number]:
        """The first few, and any other that the page draws."""
        most = enumerate(self.most.items())
        return {run: share for place, (run, share) in most if place < count or run in drawn}


class Choice:
    """A figure is named by its row's number and its own name. Row 0 is the whole report."""

    def __init__(self, report: Report, first: str | None = None) -> None:
        groups = report.groups
        worst = dict(sorted(groups, key=lambda group: _gravest(group[1]))[: drawing.GROUPS])
        self.rows = dict(enumerate((group for group in groups if group[0] in worst), 1))
        self.behind: dict[tuple[int, str], Behind] = defaultdict(lambda: Behind(len(self.behind)))
        self.issued = dict(report.issued.most_common(drawing.ISSUED))
        self.limits = sorted(report.shared.by_name.values(), key=lambda limit: -limit.full)[: drawing.METERS]
        self._gather(report)
        chosen = set(islice(dict.fromkeys(chain([first] if first else [], self._by_need())), drawing.RUNS))
        self.labels: dict[str, list[Labels]] = {}
        self.troubled_left_out = 0
        order = {}
        for position, (run, shares) in enumerate(report.shares()):
            rank = min((_rank(figure) for figures in shares.values() for figure in figures), default=len(_TROUBLES))
            if run in chosen:
                order[run], self.labels[run] = (run != first, rank, -position), list(shares)
            else:
                self.troubled_left_out += rank < len(_TROUBLES)
        self.runs = sorted(order, key=order.__getitem__)

    def halve(self) -> None:
        """Leave out the milder half of the rows."""
        kept = sorted(self.rows, key=lambda row: _gravest(self.rows[row][1]))[: len(self.rows) // 2]
        self.rows = {row: self.rows[row] for row in sorted(kept)}
        self.behind = {key: runs for key, runs in self.behind.items() if key[0] == 0 or key[0] in self.rows}

    def _gather(self, report: Report) -> None:
        numbers = {labels: number for number, (labels, _) in self.rows.items()}
        full = {f"full:{limit.name}" for limit in self.limits}
        # A disposition is free text, so only those that a row names are followed.
        endings = {
            number: {f"ended:{name}" for name, _ in totals.dispositions.most_common(SHARES_SHOWN)} | {"ended:revoked"}
            for number, (_, totals) in self.rows.items()
        }
        for position, (run, shares) in enumerate(report.shares()):
            whole: Counter[str] = Counter()
            for labels, figures in shares.items():
                whole.update(figures)
                for figure, share in figures.items() if (row := numbers.get(labels, 0)) else ():
                    if not figure.startswith(("ended:", "full:")) or figure in endings[row]:
                        self.behind[row, figure].add(run, position, share)
            for figure, share in (dict(whole) | {"runs": 1}).items():
                if not figure.startswith(("ended:", "full:")) or figure in full:
                    self.behind[0, figure].add(run, position, share)

    def _by_need(self) -> Iterator[str]:
        ranked = sorted(self.behind.items(), key=lambda item: (_rank(item[0][1]), item[1].runs))
        troubles = [(figure, list(behind.most)) for (row, figure), behind in ranked if row and figure in _TROUBLES]
        endings = [list(behind.most) for (_, figure), behind in ranked if figure.startswith("ended:")]
        for place in range(_FIRST_FEW):
            yield from (runs[place] for _, runs in troubles if place < len(runs))
        yield from (runs[0] for runs in endings)
        for _, equally_grave in groupby(troubles, lambda trouble: trouble[0]):
            yield from filter(None, chain.from_iterable(zip_longest(*(runs for _, runs in equally_grave))))
        yield from self.behind[0, "runs"].most


def _rank(figure: str) -> int:
    return _TROUBLES.index(figure) if figure in _TROUBLES else len(_TROUBLES)


def _gravest(totals: Totals) -> int:
    counts = ("strayed", "widenings", "observed", "questions")
    figures = (*(name for name in counts if getattr(totals, name)), *(f"code:{code}" for code in totals.denials))
    return min(map(_rank, figures), default=len(_TROUBLES))
