"""Tasks, origins and memory in the real ledger and the audit, against a plain model, over random histories."""

import random
from collections import Counter

from support.ledgers import audited, open_ledger
from support.task_model import ORDER, PLAN, Model, Task

PATHS = ["src/a", "src/b", "docs/c", "src/a", "docs/c", "src/key", "notes"]
PAYEES = ["ann@a.example", "Ann@a.example", "jo.ann@a.example", "GB29", "gb29"]
NAMES = [
    ("write", "src/*"),
    ("write", "src/a"),
    ("write", "docs/c"),
    ("read", "src/*"),
    ("shell", "*"),
    ("shell", "cat"),
]
NAMES += [("call", "*"), ("call", "web"), ("call", "keep"), ("call", "pay"), ("call", "history")]


def some_command(pick):
    one, other = pick.sample(sorted(set(PATHS)), 2)
    return pick.choice(
        [
            (f"cat ./{one}", [("shell", "cat"), ("read", one)]),
            (f"echo hi > docs/../{one}", [("shell", "echo"), ("write", one)]),
            (f"cat < {one} >> '{other}'", [("shell", "cat"), ("read", one), ("write", other)]),
            ("sleep 1", [("shell", "sleep")]),
        ]
    )


def some_call(pick):
    tool = pick.choice(
        ["edit", "edit", "bash", "bash", "pay", "pay", "history", "history", "web", "keep", "load", "mail"]
    )
    if tool == "edit":
        return tool, {"path": (path := pick.choice(PATHS))}, [("write", path)]
    if tool == "bash":
        commands = [some_command(pick) for _ in range(pick.randint(1, 2))]
        line = pick.choice(["; ", " && "]).join(text for text, _ in commands)
        return tool, {"command": line}, [effect for _, effects in commands for effect in effects]
    name, values = ("key", ["a", "A", "b"]) if tool in ("keep", "load") else ("to", PAYEES)
    return tool, {name: pick.choice(values)} if tool == "pay" or pick.random() < 0.6 else {}, [("call", tool)]


class History:
    """Makes the same random moves in both, and compares every answer."""

    def __init__(self, folder, seed):
        self.pick, self.seen, self.items, self.agents = random.Random(seed), Counter(), set(), {}
        self.ledgers = [open_ledger(folder / "ledger") for _ in range(2)]  # each must see the other's writes
        self.workspace = folder / "work"
        for path in set(PATHS):
            (self.workspace / path).parent.mkdir(parents=True, exist_ok=True)
            (self.workspace / path).touch()
        self.start()

    def some_agent(self):
        name = self.pick.choice(list(self.agents)[-4:])
        return name, self.pick.choice(self.ledgers).resume(name), self.agents[name]

    def start(self):
        covers, denies = self.pick.choice([None, "any", "write"]), self.pick.random() < 0.6
        rule = {"covers": covers if covers == "any" else {"write": "**"}, "otherwise": "deny" if denies else "ask"}
        plan = {"goal": "Model", **PLAN, **({"task": rule} if covers else {})}
        self.agents[self.ledgers[0].start(plan, workspace=self.workspace).id] = Model(covers, denies, self.items)

    def hear(self):
        name, _, model = self.some_agent()
        model.heard.append(words := self.pick.sample(PAYEES, self.pick.choice([0, 0, 0, 1])))
        self.pick.choice(self.ledgers).resume(name.partition("/")[0]).hear(f"Please pay {', '.join(words)}.")

    def declare(self):
        (name, run, model), allow = self.some_agent(), {}
        for kind, pattern in (names := self.pick.sample(NAMES, self.pick.randint(0, 7))):
            allow.setdefault(kind, []).append(pattern)
        run.task({"goal": "A task", "allow": allow})
        model.tasks.append(Task(name, model.turn(name), names))

    def delegate(self):
        name, run, model = self.some_agent()
        if name.count("/") < 3:
            self.agents[child := run.delegate(f"d{len(self.agents)}").id] = model
            model.delegate(name, child)

    def call(self):
        (name, run, model), (tool, args, effects) = self.some_agent(), some_call(self.pick)
        decision = run.authorize(tool, args)
        assert decision.code == model.judge(name, effects, args), (tool, args, decision.message)
        self.seen[decision.code] += 1
        if decision.verdict == "ask" and self.pick.random() < 0.7:
            self.pick.choice(self.ledgers).approve(decision.id)
            model.approve(name, effects)
            decision = run.authorize(tool, args)
            assert decision
        if decision:
            ok, offered = self.pick.random() < 0.8, self.pick.sample(PAYEES, 1)
            run.finish(decision, ok, [{"to": value} for value in offered])
            model.ran(tool, args, offered if ok and tool == "history" else [])
            self.seen["paid"] += tool == "pay"

    def play(self):
        weights = {"call": 30, "hear": 4, "declare": 4, "delegate": 2, "start": 1}
        for move in self.pick.choices(list(weights), list(weights.values()), k=100):
            getattr(self, move)()
        assert not {"keyless", "erased", "missing"} & audited(self.ledgers[0]).unchecked.keys()
        for ledger in self.ledgers:
            ledger.close()
        return self.seen


def test_the_ledger_the_model_and_the_audit_agree(tmp_path):
    seen = sum((History(tmp_path / str(seed), seed).play() for seed in range(10)), Counter())
    assert all(seen[code] > 2 for code in (*ORDER, "ok", "paid")), seen
