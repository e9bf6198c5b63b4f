"""The cells of a run's state, and their keys. A store may keep them, but only as a cache of the fold."""

from typing import Literal, TypeAlias

from planchain_schemas.limits import DEFAULT_WAIT
from planchain_schemas.model import Amount, Count, Digest, Many, Millis, Model
from planchain_schemas.records import Issued

NAMED_OPEN_CALLS = 8


class PlanRef(Model):
    """A plan that judges an agent, and the re-anchorings that amend it for that agent."""

    plan: Digest
    grants: Many[Digest] = ()


class Agent(Model):
    id: str
    key: str
    first: Digest  # the plan or delegation that began it
    head: Digest  # its latest plan, which its next record must name
    judges: Many[PlanRef]  # oldest first
    delegates: Count = 0
    ended: Literal["revoked", "closed"] | None = None
    turn: Count | None = None  # of a delegate that was made during a task, under which it stays for life


class Delegate(Model):
    id: str


class Spent(Model):
    calls: Count = 0
    denials: Count = 0
    tokens: Amount = 0
    usd: Amount = 0


class StepUse(Model):
    calls: Count = 0
    running: Count = 0  # allowed calls that have not reported an outcome
    totals: dict[str, Amount] | None = None
    done: Count | None = None  # see `Charge.done`
    open: Many[Digest] = ()  # the oldest of those calls, so that a refusal can name what it waits for


Sums: TypeAlias = dict[str, Amount]  # under `CALLS`, and `total_of` each argument


class Minute(Model):
    """One in which a tally was charged. They are numbered with no gaps."""

    number: Count = 0
    previous: Millis | None = None  # the time of the last charge before it
    last: Millis  # and of the last one in it
    before: Sums


class Tally(Model):
    total: Sums
    latest: Minute  # the others have cells of their own
    edge: Minute | None = None  # a copy of the one where the last charge's window began, which saves a search


class DetailRef(Model):
    """An earlier entry whose detail later verdicts read."""

    id: Digest
    seq: Count


class Question(Model):
    """A call or a request that waits for a person, or whose answer has not been used."""

    id: Digest
    time: Millis  # when it was asked, then when it was answered
    binding: Digest | None = None  # of a call
    head: Digest | None = None  # of a request: the plan that it would amend
    approvers: Many[str] = ()
    answer: Literal["approved", "rejected"] | None = None
    files: Many[Digest] = ()  # that its approval adds to the task
    lasts: bool = False  # no retry uses the answer up
    wait: Millis = DEFAULT_WAIT
    reason: DetailRef | None = None  # the rejection, if it has a detail

    @property
    def lapses(self) -> int:
        return self.time + self.wait

    def holds(self, now: int) -> bool:
        return now < self.lapses

    def answered(self, signer: str, time: int, quorum: int, *, approved: bool) -> "Question":
        """After one person's answer. Signing again adds no vote and no time."""
        if not approved:
            return self.model_copy(update={"answer": "rejected", "time": time})
        if self.answer or signer in self.approvers:
            return self
        approvers = (*self.approvers, signer)
        met = {"answer": "approved", "time": time} if len(approvers) >= quorum else {}
        return self.model_copy(update={"approvers": approvers, **met})

    def withdrawn(self, signer: str) -> "Question":
        """No vote is counted past the quorum, so one fewer always falls short of it."""
        approvers = tuple(key for key in self.approvers if key != signer)
        return self.model_copy(update={"approvers": approvers, "answer": None})

    def waits(self, agent: Agent, now: int) -> bool:
        return self.answer is None and self.holds(now) and self.head in (None, agent.head) and not agent.ended


class Questions(Model):
    items: Many[Question] = ()


class Turn(Model):
    """A run's time is cut into turns by what the user says. A task lasts for one."""

    number: Count = 0  # how often the user has spoken
    declared: Digest | None = None  # the run's latest task, so that a cached lineage is seen to be out of date
    erased: Count = 0  # words and tasks with a lower `seq` have been erased
    has_strays: bool = False  # kept here too, so that other runs' calls need not look for them


class Strays(Model):
    """The latest outcome that changed files which nobody allowed."""

    outcome: DetailRef
    places: Many[Count]  # of the first few, among its changed files


class Declarations(Model):
    """One agent's, in one turn."""

    items: Many[DetailRef] = ()


class RunMarks(Model):
    used: Many[str] = ()  # the names of steps that the run has used or recalled
    recalled: Many[str] = ()


class Marks(Model):
    """On one remembered item."""

    names: Many[str] = ()


class MarkCounts(Model):
    items: dict[str, Count] | None = None  # by mark: how many of an owner's items have it


class Issue(Model):
    """What admitting a run needs to know of the issued plan that it names."""

    plan: Issued
    index: Count
    starters: Many[str]
    protected: Count  # how many such rules it has
    terms: Digest
    withdrawn: bool = False


class Used(Model):
    """Marks something that can happen once."""

    given_back: bool = False


USED, GIVEN_BACK = Used(), Used(given_back=True)
CALLS = "calls"
TURN_KEY, MARKS_KEY = "turn", "marks"
ISSUING_KEY = "owner/issuing"  # set once the log has an issued plan
STRAYS_KEY = "strays"
EVERY_STEP = "/"  # a mark that no step's name can be
SHARED = "/"  # in place of a run, for cells that belong to an owner. No run has this name


def home_of(run: str, key: str) -> str:
    """The run under which a store keeps the cell."""
    return SHARED if key.startswith("owner/") else run


def agent_key(agent: str) -> str:
    return f"agent/{agent}"


def delegate_key(agent: str, position: int) -> str:
    return f"delegate/{position}/{agent}"


def questions_key(agent: str) -> str:
    return f"questions/{agent}"


def spent_key(plan: bytes) -> str:
    return f"spent/{plan.hex()}"


def step_key(plan: bytes, name: str) -> str:
    return f"step/{plan.hex()}/{name}"


def holder_key(key_id: str) -> str:
    return f"holder/{key_id}"


def once_key(digest: bytes) -> str:
    return f"once/{digest.hex()}"


def total_of(argument: str) -> str:
    return f"total/{argument}"


def tally_key(counted: str, value: bytes | None) -> str:
    """`counted` is a `step_key` or a `shared_key`."""
    return f"{counted}/{value.hex() if value else 'all'}"


def minute_key(tally: str, number: int) -> str:
    return f"{tally}/{number}"


def finished_key(action: bytes) -> str:
    return f"finished/{action.hex()}"


def hearing_key(turn: int) -> str:
    return f"hearing/{turn}"


def declarations_key(turn: int, agent: str) -> str:
    return f"tasks/{turn}/{agent}"


def file_key(digest: bytes) -> str:
    return f"file/{digest.hex()}"


def sent_key(digest: bytes) -> str:
    return f"sent/{digest.hex()}"


def taken_key(digest: bytes) -> str:
    return f"taken/{digest.hex()}"


def issue_key(plan: bytes) -> str:
    return f"owner/issued/{plan.hex()}"


def stopped_key(plan: bytes) -> str:
    return f"owner/stopped/{plan.hex()}"


def owner_prefix(owner: str) -> str:
    return f"owner/{owner}/"


def shared_key(owner: str, name: str) -> str:
    return f"{owner_prefix(owner)}shared/{name}"


def memory_key(owner: str, item: bytes | None) -> str:
    return f"{owner_prefix(owner)}memory/{item.hex() if item else 'all'}"
