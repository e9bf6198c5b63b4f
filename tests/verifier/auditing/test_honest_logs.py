import io
import subprocess
import sys

import pytest

import planchain_verifier
from planchain._scratch import Scratch
from planchain_schemas.effects import PathEffect, Reading
from planchain_schemas.scope import Argument, Contract, PathRule
from planchain_verifier import Invalid, audit
from planchain_verifier.auditing import _replay
from support.forge import Forge, Key, rule, scope, story, trusting


def test_an_honest_log_passes_and_is_counted():
    forge, *_ = story("a", "b")
    result = audit(io.BytesIO(forge.export()), forge.trust)
    assert (result.size, result.entries, result.runs, result.run) == (36, 36, 2, None)
    assert result.calls == {"allow": 8, "ask": 2, "deny": 4}
    assert result.checkpoint == forge.checkpoint()
    assert list(result.unchecked) == ["rollback"]


def test_an_empty_log_passes():
    forge = Forge()
    assert audit(forge.export(), forge.trust).entries == 0


def test_a_stream_may_hand_over_a_few_bytes_at_a_time():
    class Trickle(io.BytesIO):
        def read(self, size):
            return super().read(min(size, 3))

    forge, _ = story("a")
    assert audit(Trickle(forge.export()), forge.trust) == audit(forge.export(), forge.trust)


def test_progress_is_reported_along_the_way_and_at_the_end():
    forge = Forge()
    agent = forge.start("a", scope("note"))
    for _ in range(300):
        agent.act("note")
    export, seen = forge.export(), []
    audit(export, forge.trust, progress=lambda *counts: seen.append(counts))
    assert [entries for entries, _ in seen] == [256, 301]
    assert seen[0][1] < seen[1][1] == len(export)


def test_runs_that_left_memory_come_back_as_they_were(monkeypatch):
    forge, *_ = story("a", "b", "c")
    in_memory = audit(forge.export(), forge.trust)
    monkeypatch.setattr(_replay, "RUNS_IN_MEMORY", 1)
    with Scratch() as scratch:
        assert audit(forge.export(), forge.trust, scratch=scratch) == in_memory == audit(forge.export(), forge.trust)


def test_a_long_run_forgets_nothing_when_its_memory_is_trimmed(monkeypatch):
    forge, *_ = story("a")
    whole = audit(forge.export(), forge.trust)
    monkeypatch.setattr("planchain_verifier.rules._state._MOST_HELD", 0)
    assert audit(forge.export(), forge.trust) == whole


def test_observed_runs_are_named_as_unchecked():
    forge = Forge()
    assert forge.start("a", scope("note"), observe=True).act("wire").stamp.observed == "out_of_scope"
    assert "only observed: 1" in audit(forge.export(), forge.trust).unchecked["observed"]


def test_recorded_effects_are_judged_again_and_named_as_unchecked():
    forge = Forge()
    contracts = {"cat": Contract(arguments=(Argument(name="path", role="read"),))}
    agent = forge.start("a", scope(PathRule(kind="read", glob="docs/**")), contracts=contracts)

    def cat(path, **fields):
        reading = Reading(salt=forge.salt(), effects=(PathEffect(kind="read", path=path),))
        return agent.act("cat", {"path": path}, reading=reading.to_bytes(), **fields)

    assert cat("/work/docs/a").stamp.verdict == "allow"
    assert "as the ledger recorded" in audit(forge.export(), forge.trust).unchecked["effects"]
    cat("/etc/passwd", lie={"verdict": "allow", "code": "ok"})
    with pytest.raises(Invalid, match=r"entry 2: .*out_of_scope"):
        audit(forge.export(), forge.trust)


def test_a_refusal_as_unprovable_is_taken_as_it_is():
    forge = Forge()
    agent = forge.start("a", scope(rule("note*")))
    agent.refine(scope("notes"), lie={"verdict": "deny", "code": "unprovable"})
    agent.act("notebook")
    result = audit(forge.export(), forge.trust)
    assert result.calls["allow"] == 1
    assert "unprovable" in result.unchecked


def test_a_refusal_as_widening_stands_if_this_version_cannot_decide_it():
    forge = Forge()
    agent = forge.start("a", scope(rule("note", text={"regex": "(a|b)+"})))
    agent.refine(scope(rule("note", text={"regex": "[a-c]+"})), lie={"verdict": "deny", "code": "widens"})
    assert "unprovable" in audit(forge.export(), forge.trust).unchecked


def test_a_clock_that_went_back_is_replayed():
    forge = Forge()
    agent = forge.start("a", scope("note"))
    forge.clock -= 30_000
    agent.act("note")
    forge.clock -= 90_000
    agent.act("note")
    assert audit(forge.export(), forge.trust).calls == {"allow": 1, "ask": 0, "deny": 1}


def test_an_owners_new_key_takes_over_a_running_run():
    new = Key("new owner")
    forge = Forge(trusting(f"owner {new.key_id} ops"))
    forge.start("a", scope("note")).revoke(signer=new)
    assert audit(forge.export(), forge.trust).entries == 2


def test_every_public_name_resolves():
    assert [
        getattr(planchain_verifier, name).__name__ for name in dir(planchain_verifier)
    ] == planchain_verifier.__all__
    assert not hasattr(planchain_verifier, "open_record")


def test_the_verifier_imports_without_a_database_a_server_or_the_command_line():
    program = """
import sys
sys.modules.update(dict.fromkeys(["sqlite3", "sqlite_utils", "fastapi", "typer", "rich", "planchain"]))
import planchain_verifier.log._errors
assert "planchain_verifier.auditing._audit" not in sys.modules
from planchain_verifier import *
print(audit.__name__, check_receipt.__name__)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("audit check_receipt\n", "")
