"""What a plan says, in the form that is signed: nothing is inherited, abbreviated or left to a later lookup."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from .model import Amount, Count, Digest, Exact, Many, Millis, Model, Name

OTHER_ARGUMENTS = "*"  # in an argument map: arguments that it does not name are free
USER = "user"  # the origin that is no source: what the run has heard
SUBJECT = "@subject"  # the parameter that says whose run it is, which no plan file can declare

ParamType: TypeAlias = Literal["text", "number", "boolean"]
ParamValue: TypeAlias = bool | Exact | str


class Constraint(Model):
    """Every field that is set must hold. With none set, any value that is present fits."""

    equals: bool | Exact | str | None = None
    any_of: "Many[Constraint] | None" = None  # empty: no value fits, so with `optional` it means "absent"
    min: Exact | str | None = None  # text is an ISO date or time
    max: Exact | str | None = None
    glob: str | None = None
    regex: str | None = None
    path: str | None = None
    url: str | None = None  # in the form of `FetchRule.url`
    email: str | None = None
    origins: Annotated[Many[Name], Field(min_length=1)] | None = None  # `from`: any of these
    host: "Constraint | None" = None  # of a URL
    links: "Constraint | None" = None  # the host of every link in a text
    negated: "Constraint | None" = None
    each: "Constraint | None" = None
    fields: "dict[str, Constraint] | None" = None
    params: dict[Literal["equals", "min", "max"], Name] | None = None  # the parameters that give these keys
    optional: bool = False


class _Rule(Model):
    line: Count | None = None  # in `Scope.source`; for messages only

    def identity(self) -> bytes:
        """Equal for rules that say the same. `==` will not do: it sees `line`, and takes `true` for `1`."""
        return (self if self.line is None else self.model_copy(update={"line": None})).to_bytes()


class PathRule(_Rule):
    kind: Literal["read", "write"]
    glob: str  # relative to the run's workspace unless it starts with "/"
    exception: bool = False  # `!glob`


class FetchRule(_Rule):
    kind: Literal["fetch"]
    url: str  # scheme://host[:port]/path, with the host in lower-case ASCII and the path as WHATWG encodes it


class ShellRule(_Rule):
    kind: Literal["shell"]
    words: Annotated[Many[str], Field(min_length=1)]  # globs; leading NAME=VALUE words name assignments
    exact: bool = False
    confined: bool = False  # it grants only a command that runs in the sandbox
    env: Many[str] = ()  # of a confined rule: the variables that its commands keep, although they hold credentials

    @property
    def admits_any_line(self) -> bool:
        return self.confined and self.words == ("*",) and not self.exact


class CallRule(_Rule):
    kind: Literal["call"]
    tool: str  # a glob
    args: dict[str, Constraint] | None = None  # None is `any`; a list of maps is one rule for each


Rule: TypeAlias = Annotated[PathRule | FetchRule | ShellRule | CallRule, Field(discriminator="kind")]


class StepRef(Model):
    name: Name
    plan: Digest | None = None  # the record that declares the step; None for the one that refers to it


class Limits(Model):
    """The numbers of a step, which a re-anchoring can raise."""

    max_calls: Count | None = None
    max_total: dict[str, Amount] | None = None


class Step(Limits):
    rules: Many[Rule]
    once_per: str | None = None
    per: str | None = None  # the argument for each of whose values there is a count
    window: Annotated[Millis, Field(ge=1)] | None = None  # only charges that recent count
    shared: Name | None = None  # root only: one count for all the owner's runs that use this name
    after: Many[StepRef] = ()
    reset_by: Many[StepRef] = ()
    until: Many[StepRef] = ()
    ask: bool = False  # `otherwise: ask`
    line: Count | None = None


class Budget(Model):
    calls: Count | None = None
    denials: Count | None = None
    tokens: Count | None = None
    usd: Amount | None = None


class TaskRule(Model):
    """Which effects need a declared task, and what happens to those that leave it."""

    covers: Many[Rule] | Literal["any"]
    deny: bool = False  # `otherwise: deny`
    line: Count | None = None


class TaskScope(Model):
    """What an agent declares. Arguments that it does not name are free."""

    goal: str
    allow: Many[Rule] = ()


class _Terms(Model):
    # By parameter: the limits that it sets, each as the keys that lead there. They are zero until it is bound.
    limit_params: dict[Name, Many[Many[str]]] | None = None
    marked: bool = False  # in its patterns, `⟨name⟩` stands for the text of that parameter's value
    own_params: Digest | None = None  # of the values in its record's detail; never in a root plan


class Scope(_Terms):
    goal: str
    source: str | None = None  # the name of the file that it came from; for messages only
    allow: Many[Rule] = ()
    ask: Many[Rule] = ()
    deny: Many[Rule] = ()
    otherwise: Many[Rule] | Literal["ask"] = ()
    steps: dict[Name, Step] | None = None
    budget: Budget | None = None
    task: TaskRule | None = None
    expires: Millis | None = None
    lifetime: Millis | None = None  # the duration that gave `expires`; a child's is compared with it
    delegate: Count  # levels of delegation left

    @property
    def confines(self) -> bool:
        return any(isinstance(rule, ShellRule) and rule.confined for rule in (*self.allow, *self.ask))


class Grant(_Terms):
    """The difference that a re-anchoring asks for and gives."""

    allow: Many[Rule] = ()
    steps: dict[Name, Limits] | None = None
    budget: Budget | None = None
    expires: Millis | None = None
    lifetime: Millis | None = None


class Argument(Model):
    """What one argument of a tool does. Its value may be a list."""

    name: str
    # `patch` is text that names the files it changes; `directory` is where the tool's relative paths start.
    role: Literal["read", "write", "shell", "fetch", "patch", "directory"]
    recursive: bool = False
    optional: bool = False  # when absent, it has no effect
    default: str | None = None  # when absent, it means this
    # Other arguments narrow it, as in that agent's search, or it holds globs.
    filter: Literal["claude-code", "gemini", "globs"] | None = None


class Contract(Model):
    arguments: Many[Argument] = ()
    secret: Many[str] = ()  # never stored
    harmless: bool = False  # has no effect, so it needs no rule
    stores: str | None = None  # the argument that names what the tool remembers
    loads: str | None = None  # and the one that names what it recalls

    @property
    def gives_effects(self) -> bool:
        """False for a contract that only marks secrets: such a tool is still judged by name and arguments."""
        return self.harmless or bool(self.arguments)
