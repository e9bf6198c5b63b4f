"""The Agents SDK's scripted model, told only which calls to make. With no turn left, it says that it is done."""

import uuid

from agents import Usage
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

from .stage import MODEL, TOKENS


class Script(ScriptedModel):
    model = MODEL

    def __init__(self, *turns):
        super().__init__([ModelStep.respond(self._next)] * 100)
        self.plays(*turns)

    def plays(self, *turns):
        """A turn is a list of (tool, arguments), or of the API's own items."""
        self._turns, self._heard = list(turns), {}

    def heard(self):
        """The tools' results since `plays`."""
        return list(self._heard.values())

    def _next(self, request):
        for item in request.input:
            if item.get("type", "").endswith("_output"):
                self._heard[item["call_id"]] = str(item.get("output"))
        turn = self._turns.pop(0) if self._turns else [assistant_message("Done.")]
        output = [function_call(*item, call_id=uuid.uuid4().hex) if type(item) is tuple else item for item in turn]
        return ModelStep(output=output, usage=Usage(requests=1, total_tokens=TOKENS))
