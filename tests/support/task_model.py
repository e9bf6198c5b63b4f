"""The plain model, for tasks, origins and memory over paths and shell lines. Every answer rereads the whole history.

An effect is a pair such as ("write", "src/a") or ("call", "pay"). PLAN says the same as `Model.of_plan`.
"""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase

ORDER = ["denied", "out_of_scope", "closed", "no_task", "off_task", "needs_approval"]
PLAN = {
    "tools": {
        "edit": {"write": "path"},
        "bash": {"shell": "command"},
        "keep": {"stores": "key"},
        "load": {"loads": "key"},
    },
    "sources": {"payees": {"history": "$[*].to"}},
    "allow": {
        "read": "**",
        "write": ["src/**", "docs/**"],
        "shell": ["cat", "echo", "cp"],
        "call": {
            "pay": {"to": {"from": ["user", "payees"]}},
            **dict.fromkeys(("history", "web", "keep", "load", "mail"), "any"),
        },
    },
    "deny": {"read": "src/key", "write": "src/key"},
    "steps": {"web": {"call": ["web"]}, "outward": {"call": ["mail"], "until": "web"}},
}


@dataclass(eq=False)
class Task:
    agent: str
    turn: int
    names: list  # effects, in which `*` is any text
    files: set = field(default_factory=set)  # that approvals added

    def admits(self, effect):
        if ("call", "*") in self.names:  # a tool's name stands for all of its effects
            return True
        return effect in self.files or any(kind == effect[0] and fnmatchcase(effect[1], it) for kind, it in self.names)


@dataclass(eq=False)
class Model:
    """One run. `items` is its owner's memory, shared with other runs: the keys that were stored after the web."""

    covers: str | None  # a kind, "any", or None for no `task` key
    denies: bool
    items: set
    heard: list = field(default_factory=list)  # each turn's words
    tasks: list = field(default_factory=list)
    turns: dict = field(default_factory=dict)  # by delegate: the turn that it stays in, if any
    events: list = field(default_factory=list)  # ("sent", value), ("offered", value) and ("web", None)

    def turn(self, agent):
        return len(self.heard) if self.turns.get(agent) is None else self.turns[agent]

    def tasks_of(self, agent):
        return [it for it in self.tasks if it.turn == self.turn(agent) and f"{agent}/".startswith(f"{it.agent}/")]

    def delegate(self, agent, child):
        self.turns[child] = self.turn(agent) if self.tasks_of(agent) else self.turns.get(agent)

    def has_origin(self, value):
        said = value.lower() in [word.lower() for words in self.heard for word in words]
        sent_before = [
            {sent.lower() for kind, sent in self.events[:place] if kind == "sent"}
            for place, event in enumerate(self.events)
            if event == ("offered", value)
        ]
        return said or any(value.lower() not in sent for sent in sent_before)

    def of_plan(self, effect, args):
        kind, name = effect
        if name == "src/key":
            yield "denied"
        if kind == "write" and not name.startswith(("src/", "docs/")):
            yield "out_of_scope"
        if (kind == "shell" and name not in ("cat", "echo", "cp")) or (
            name == "pay" and not self.has_origin(args["to"])
        ):
            yield "out_of_scope"
        if name == "mail" and ("web", None) in self.events:
            yield "closed"

    def left(self, agent, effects):
        covered = [effect for effect in effects if self.covers in (None, "any", effect[0])]
        return covered, [(task, it) for task in self.tasks_of(agent) for it in covered if not task.admits(it)]

    def judge(self, agent, effects, args):
        codes = [code for effect in effects for code in self.of_plan(effect, args)]
        covered, left = self.left(agent, effects)
        codes += ["no_task"] * bool(self.covers and covered and not self.tasks_of(agent))
        codes += ["off_task" if self.covers and self.denies else "needs_approval"] * bool(left)
        return min(codes, key=ORDER.index, default="ok")

    def approve(self, agent, effects):
        for task, effect in self.left(agent, effects)[1]:
            task.files |= {effect} if effect[0] in ("read", "write") else set()

    def ran(self, tool, args, offered):
        self.events += [("sent", value) for value in args.values()] + [("offered", value) for value in offered]
        key = args.get("key", "").lower()
        if tool == "web" or (tool == "load" and (self.items & {key, ""} if key else self.items)):
            self.events.append(("web", None))
        if tool == "keep" and ("web", None) in self.events:
            self.items.add(key)
