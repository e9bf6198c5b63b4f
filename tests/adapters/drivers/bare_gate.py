"""The gate with no runtime around it: the shortest driver, and a pattern for the others."""

import uuid
from concurrent.futures import ThreadPoolExecutor

from planchain._runtimes.gate import Gate
from support.stage import MODEL, TOKENS, Driver


class BareGate(Driver):
    features = frozenset({"pause", "wake", "subagents", "delegates", "usage", "spans"})

    def call(self, *amounts):
        return self._turn(Gate(self.stage.run, "test"), amounts)

    def call_as_subagent(self, *amounts, plan=None):
        return self._turn(
            Gate(self.stage.run, "test", delegates={"clerk": plan or "inherit"}).delegate("clerk"), amounts
        )

    def answer(self, approved):
        gate, (call_id, amount) = Gate(self.stage.run, "test"), self.calls[0]
        if not approved:
            return [gate.reject("refund", call_id=call_id, via="the test")]
        return self._texts([self._run(gate.resume("refund", {"amount": amount}, call_id=call_id, via="test"), amount)])

    def wake(self):
        return self._play(Gate(self.stage.run, "test"))

    def _turn(self, gate, amounts):
        self.calls = [(uuid.uuid4().hex, amount) for amount in amounts]
        gate.spend(MODEL, 2 * TOKENS)
        return self._play(gate)

    def _play(self, gate):
        def one(call_id, amount):
            return self._run(gate.ask("refund", {"amount": amount}, call_id=call_id), amount)

        with ThreadPoolExecutor() as pool:
            return self._texts(list(pool.map(one, *zip(*self.calls, strict=True))))

    def _run(self, call, amount):
        return call.run(lambda: self.stage.refund(amount)) if call else None if call.waits else call.message

    def _texts(self, texts):
        return None if None in texts else texts


DRIVERS = [BareGate]
