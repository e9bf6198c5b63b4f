"""What the coding agents' conformance drivers share: `planchain install`, then the real program for each turn."""

import json

from .stage import MODEL, Driver, allowing


class CodingDriver(Driver):
    features = frozenset({"subagents", "delegates", "usage"})
    agent_class = subagent_type = None

    def __init__(self, stage):
        super().__init__(stage)
        self.agent = self.agent_class(stage.workspace, stage.home, MODEL)
        self.flags, self.tool = self.agent.add_shop(stage.effects)
        self.agent.install(stage.plan_file.read_text())

    @staticmethod
    def extend(plan):
        return allowing(plan, "Agent", "spawn_agent")

    def call(self, *amounts):
        return self.agent.play(self.refunds(amounts), flags=self.flags)

    def call_as_subagent(self, *amounts, plan=None):
        if plan:
            (file := self.agent.workspace / "clerk.json").write_text("{}")
            self.agent.install(self.stage.plan_file.read_text(), "--delegate", f"{self.subagent_type}=clerk.json")
            file.write_text(json.dumps(plan))  # afterwards, since `install` would refuse a wider one
            assert self.agent.planchain("accept").returncode == 0
        self.agent.play(*self.agent.spawn("clerk"), clerk=[self.refunds(amounts)], flags=self.flags)
        return self.agent.results("clerk")

    def close(self):
        self.agent.close()

    def refunds(self, amounts):
        return [[self.tool, {"amount": amount}] for amount in amounts]
