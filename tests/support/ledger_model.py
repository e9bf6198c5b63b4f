"""A slow, obvious model of a run. It keeps no counters: every answer is worked out again from the whole history.

Every tool takes an `order` and an `amount`, and a plan allows a tool up to some amount.
"""

from dataclasses import dataclass, field

HOUR = 3600
DENIALS = ["denied", "out_of_scope", "out_of_order", "closed", "over_limit"]


@dataclass(eq=False)
class Plan:
    allow: dict  # tool → the largest amount
    ask: set = field(default_factory=set)
    deny: set = field(default_factory=set)
    steps: dict = field(default_factory=dict)  # tool → its limits; the step is named after the tool
    calls: int | None = None
    deadline: int | None = None


@dataclass(eq=False)
class Agent:
    name: str
    own: Plan
    plans: list
    levels: int
    grants: list = field(default_factory=list)  # (the plans that it amends, tool, amount, max_calls)
    revoked: bool = False


@dataclass(eq=False)
class Call:
    agent: Agent
    plans: list
    tool: str
    order: int
    amount: int
    began: int
    ended: int | None = None
    ok: bool = False


@dataclass(eq=False)
class Question:
    agent: Agent
    what: tuple
    time: int
    answer: str | None = None
    said: bool | None = None  # the last answer that was accepted
    plan: Plan | None = None  # of a request


class Model:
    def __init__(self, root, now):
        self.now, self.ticks, self.calls, self.questions = now, 0, [], []
        self.agents = {"r": Agent("r", root, [root], levels=3)}

    def branch(self, name):
        return [agent for key, agent in self.agents.items() if f"{key}/".startswith(f"{name}/")]

    def stopped(self, agent):
        if agent.revoked:
            return "revoked"
        return "expired" if any(plan.deadline and self.now >= plan.deadline for plan in agent.plans) else None

    def most(self, agent, plan, tool):
        granted = [amount for plans, name, amount, _ in agent.grants if plan in plans and name == tool]
        return max([plan.allow.get(tool, -1), *granted])

    def max_calls(self, agent, plan, tool):
        limit = plan.steps.get(tool, {}).get("max_calls")
        raised = [calls for plans, name, _, calls in agent.grants if plan in plans and name == tool and calls]
        return None if limit is None else max([limit, *raised])

    def uses(self, plan, tool):
        return [call for call in self.calls if plan in call.plans and call.tool == tool]

    def is_done(self, plan, tool):
        resets = self.uses(plan, plan.steps[tool].get("reset_by"))
        return any(
            call.ok and all(reset.ended is not None and reset.ended < call.began for reset in resets)
            for call in self.uses(plan, tool)
        )

    def objections(self, agent, plan, tool, order, amount):
        if tool in plan.deny:
            yield "denied"
        if amount > self.most(agent, plan, tool) and tool not in plan.ask:
            yield "out_of_scope"
        if plan.calls is not None and sum(plan in call.plans for call in self.calls) >= plan.calls:
            yield "over_limit"
        step, uses = plan.steps.get(tool, {}), self.uses(plan, tool)
        if "after" in step and not self.is_done(plan, step["after"]):
            yield "out_of_order"
        if "until" in step and self.uses(plan, step["until"]):
            yield "closed"
        if "max_calls" in step and len(uses) >= self.max_calls(agent, plan, tool):
            yield "over_limit"
        if "max_total" in step and sum(call.amount for call in uses) + amount > step["max_total"]:
            yield "over_limit"
        if "once_per" in step and any(call.order == order for call in uses):
            yield "over_limit"

    def call(self, agent, tool, order, amount):
        """The code, and the call or the question that it makes."""
        if code := self.stopped(agent):
            return code, None
        if codes := [code for plan in agent.plans for code in self.objections(agent, plan, tool, order, amount)]:
            return min(codes, key=DENIALS.index), None
        if any(tool in plan.ask for plan in agent.plans):
            what = (tool, order, amount)
            question = next((q for q in self.live() if q.agent is agent and q.what == what and not q.plan), None)
            if question is None:
                self.questions.append(question := Question(agent, what, self.now))
            if question.answer is None:
                return "needs_approval", question
            if question.answer == "rejected":
                return "rejected", None
            self.questions.remove(question)
        self.ticks += 1
        self.calls.append(call := Call(agent, list(agent.plans), tool, order, amount, self.ticks))
        return "ok", call

    def finish(self, call, ok):
        self.ticks += 1
        call.ended, call.ok = self.ticks, ok

    def live(self):
        return [question for question in self.questions if self.now < question.time + HOUR]

    def widens(self, agent, child):
        for plan in agent.plans:
            for tool, amount in child.allow.items():
                unchanged = amount == agent.own.allow.get(tool) or any(
                    agent.own in plans and (name, granted) == (tool, amount) for plans, name, granted, _ in agent.grants
                )
                if not unchanged and amount > self.most(agent, plan, tool) and tool not in plan.ask:
                    return True
            if child.calls is not None and plan.calls is not None and child.calls > plan.calls:
                return True
            for tool, step in child.steps.items():
                limits = {**plan.steps.get(tool, {}), "max_calls": self.max_calls(agent, plan, tool)}
                if any(
                    limits.get(key) is not None and step.get(key, 0) > limits[key] for key in ("max_calls", "max_total")
                ):
                    return True
        return False

    def refine(self, agent, child, keep):
        if code := self.stopped(agent) or (self.widens(agent, child) and "widens"):
            return code
        kept = [member for name in keep for member in self.branch(f"{agent.name}/{name}")]
        for member in self.branch(agent.name):
            if member not in kept:
                member.plans.append(child)
        agent.own = child
        return "ok"

    def delegate(self, agent, name, child):
        name = f"{agent.name}/{name}"
        code = self.stopped(agent) or (name in self.agents and "name_taken") or (not agent.levels and "too_deep")
        if code := code or (self.widens(agent, child) and "widens"):
            return code
        self.agents[name] = Agent(name, child, [*agent.plans, child], agent.levels - 1, list(agent.grants))
        return "ok"

    def request(self, agent, tool, amount, calls):
        if code := self.stopped(agent):
            return code, None
        self.questions.append(question := Question(agent, (tool, amount, calls), self.now, plan=agent.own))
        return "needs_approval", question

    def answer(self, question, approved):
        if question.said == approved:
            return "ok"  # and nothing is logged
        agent, lapsed = question.agent, question.plan not in (None, question.agent.own)
        if approved and (code := self.stopped(agent)):
            return code
        if question not in self.live():
            return "expired"
        if lapsed or question.answer == "rejected":
            return "superseded" if lapsed else "rejected"
        question.said = approved
        if approved and question.plan:
            self.questions.remove(question)
            agent.grants.append((list(agent.plans), *question.what))
        elif not approved or question.answer is None:
            question.answer, question.time = "approved" if approved else "rejected", self.now
        return "ok"
