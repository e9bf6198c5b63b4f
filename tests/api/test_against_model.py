"""The real ledger and the audit, against a plain model, over random histories."""

import random
from collections import Counter

import pytest

from planchain import Refused
from support.ledger_model import Model, Plan
from support.ledgers import Clock, audited, open_ledger

TOOLS = ["edit", "test", "pay", "mail"]
STEPS = {
    "edit": [{}, {"max_calls": 4}],
    "test": [{}, {"reset_by": "edit"}],
    "pay": [{"max_total": 12}, {"once_per": "order"}, {"max_calls": 2}, {"after": "test"}, {"max_total": 25}],
    "mail": [{}, {"until": "pay"}, {"after": "test", "max_calls": 3}],
}


def random_plan(pick, above=None):
    """Mostly within `above`, so that lineages grow long."""
    if above is None:
        allow = {tool: pick.choice([6, 9]) for tool in pick.sample(TOOLS, pick.choice([3, 4, 4]))}
    else:
        allow = {
            tool: max(0, most - pick.choice([0, 0, 1])) for tool, most in above.allow.items() if pick.random() < 0.9
        }
        allow |= {pick.choice(TOOLS): pick.randint(0, 10)} if pick.random() < 0.3 else {}
    stepped = pick.random() < (0.25 if above else 0.9)
    return Plan(
        allow,
        ask={tool for tool in TOOLS if pick.random() < 0.15},
        deny={tool for tool in TOOLS if pick.random() < 0.04},
        steps={tool: pick.choice(STEPS[tool]) for tool in TOOLS} if stepped else {},
        calls=pick.choice([None, None, None, 8, 30]),
    )


def allowing(amounts):
    return {"call": {tool: {"order": "any", "amount": {"min": 0, "max": most}} for tool, most in amounts.items()}}


def written(plan):
    def step(tool, limits):
        total = {"max_total": {"amount": limits["max_total"]}} if "max_total" in limits else {}
        return {"call": {tool: "any"}, **limits, **total}

    stated = {
        "ask": plan.ask and {"call": dict.fromkeys(sorted(plan.ask), "any")},
        "deny": plan.deny and {"call": dict.fromkeys(sorted(plan.deny), "any")},
        "steps": {tool: step(tool, limits) for tool, limits in plan.steps.items()},
        "budget": plan.calls and {"calls": plan.calls},
    }
    return {"allow": allowing(plan.allow) if plan.allow else {}} | {
        key: value for key, value in stated.items() if value
    }


def code_of(work):
    try:
        return "ok", work()
    except Refused as refusal:
        return refusal.code, None


class History:
    """Makes the same random moves in both, and compares every answer."""

    def __init__(self, folder, seed):
        self.folder, self.pick, self.clock, self.seen = folder, random.Random(seed), Clock(), Counter()
        self.root = random_plan(self.pick)
        self.root.deadline = self.clock.now + 3 * 3600
        self.ledgers = [open_ledger(folder, self.clock) for _ in range(2)]  # each must see the other's writes
        self.ledger.start({"goal": "Model", "expires": "3h", **written(self.root)}, id="r")
        self.model = Model(self.root, self.clock.now)
        self.running, self.asked, self.made = [], {}, []

    @property
    def ledger(self):
        return self.pick.choice(self.ledgers)

    def some_agent(self):
        agents = list(self.model.agents.values())
        agent = self.pick.choice([agent for agent in agents if not agent.revoked or self.pick.random() < 0.1] or agents)
        return agent, self.ledger.resume(agent.name)

    def agree(self, move, real, modelled):
        assert real == modelled, move
        self.seen[move, real] += 1

    def call(self, again=None):
        agent, tool, order, amount = again or (
            self.some_agent()[0],
            self.pick.choice(TOOLS),
            self.pick.randint(1, 3),
            self.pick.randint(0, 7),
        )
        run, args = self.ledger.resume(agent.name), {"order": order, "amount": amount}
        foreseen, decision = run.check(tool, args), run.authorize(tool, args)
        code, made = self.model.call(agent, tool, order, amount)
        self.agree("call", decision.code, code)
        assert foreseen.code == code
        if decision:
            self.running.append((made, decision))
            self.made.append((agent, tool, amount))
            if self.pick.random() < 0.8:
                self.finish()
        elif made:
            assert self.asked.setdefault(made, decision.id) == decision.id

    def retry(self):
        if calls := [question for question in self.asked if question.plan is None]:
            question = self.pick.choice(calls[-3:])
            self.call((question.agent, *question.what))

    def finish(self):
        if self.running:
            call, decision = self.running.pop(self.pick.randrange(len(self.running)))
            self.model.finish(call, ok := self.pick.random() < 0.8)
            self.ledger.resume(call.agent.name).finish(decision, ok)

    def refine(self):
        agent, run = self.some_agent()
        child = random_plan(self.pick, agent.own)
        keep = [name for name in "abc" if f"{agent.name}/{name}" in self.model.agents and self.pick.random() < 0.4]
        stated = written(child) | ({"keep": keep} if keep else {})
        self.agree("refine", code_of(lambda: run.refine(stated))[0], self.model.refine(agent, child, keep))

    def delegate(self):
        agent, run = self.some_agent()
        child, name = random_plan(self.pick, agent.own), self.pick.choice("abc")
        self.agree(
            "delegate", code_of(lambda: run.delegate(name, written(child)))[0], self.model.delegate(agent, name, child)
        )

    def request(self):
        agent, run = self.some_agent()
        tool, amount = self.pick.choice(TOOLS), self.pick.randint(5, 10)
        limits = [limit for plan in agent.plans if (limit := self.model.max_calls(agent, plan, tool)) is not None]
        calls = max(limits) + 2 if limits else None
        more = {"allow": allowing({tool: amount})} | ({"steps": {tool: {"max_calls": calls}}} if calls else {})
        (real, pending), (code, question) = (
            code_of(lambda: run.request(more)),
            self.model.request(agent, tool, amount, calls),
        )
        self.agree("request", "needs_approval" if pending else real, code)
        if question:
            self.asked[question] = pending.id

    def answer(self):
        if self.asked:
            question, approved = self.pick.choice(list(self.asked)[-3:]), self.pick.random() < 0.75
            sign = self.ledger.approve if approved else self.ledger.reject
            move = "grant" if question.plan else "answer"
            self.agree(move, code_of(lambda: sign(self.asked[question]))[0], self.model.answer(question, approved))

    def revoke(self):
        if (agent := self.some_agent()[0]).name != "r":
            self.ledger.revoke(agent.name)
            for member in self.model.branch(agent.name):
                member.revoked = True

    def wait(self):
        self.model.now = self.clock.now = self.clock.now + self.pick.choice([1, 1800, 3600])

    def restart(self):
        self.ledgers.pop(0).close()
        self.ledgers.append(open_ledger(self.folder, self.clock))

    def play(self, weights, moves=80):
        for move in self.pick.choices(list(weights), list(weights.values()), k=moves):
            getattr(self, move)()
        verdicts = Counter()
        for (move, code), count in self.seen.items():
            verdicts[{"ok": "allow", "needs_approval": "ask"}.get(code, "deny")] += count * (move == "call")
        assert Counter(audited(self.ledger).calls) == verdicts
        for ledger in self.ledgers:
            ledger.close()
        return self.seen


EVERY_MOVE = {"call": 30, "retry": 8, "answer": 9, "finish": 3, "refine": 3, "delegate": 7, "request": 3}
EVERY_MOVE |= {"revoke": 1, "wait": 2, "restart": 2}


def test_the_ledger_the_model_and_the_audit_agree(tmp_path):
    seen = sum((History(tmp_path / str(seed), seed).play(EVERY_MOVE) for seed in range(40)), Counter())
    reached = {
        "call": "ok needs_approval revoked expired denied out_of_scope out_of_order closed over_limit rejected",
        "delegate": "ok widens name_taken too_deep",
        "refine": "ok widens",
        "answer": "ok expired rejected",
        "grant": "ok superseded expired",
    }
    assert not {(move, code) for move, codes in reached.items() for code in codes.split()} - seen.keys()


@pytest.mark.parametrize("checked", [True, False], ids=["as shipped", "with the narrowing check broken"])
def test_no_lineage_allows_what_the_root_refuses(tmp_path, monkeypatch, checked):
    if not checked:
        monkeypatch.setattr("planchain_verifier.rules._narrowing._wider_allow", lambda *_: None)
        monkeypatch.setattr("planchain_verifier.rules._narrowing._larger_numbers", lambda *_: iter(()))
        monkeypatch.setattr(Model, "widens", lambda *_: False)
    allowed = 0
    for seed in range(12):
        history = History(tmp_path / str(seed), seed)
        history.play({"call": 10, "refine": 1, "delegate": 3}, moves=60)
        allowed += len(history.made)
        for _, tool, amount in history.made:
            assert amount <= history.root.allow.get(tool, -1)
            assert tool not in history.root.deny | history.root.ask
    assert allowed > 50
