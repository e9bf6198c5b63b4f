"""Logs and exports whose one fault is not the first of its kind that the audit meets, or lies in a rare corner."""

import struct

import pytest

from planchain_schemas.effects import PathEffect, Reading
from planchain_schemas.limits import MAX_WAITING
from planchain_schemas.records import Action
from planchain_schemas.scope import Argument, Contract, Grant, PathRule, Step, StepRef
from planchain_verifier import audit
from planchain_verifier.log import EMPTY_ROOT, MAX_EXTENSIONS, sign_checkpoint
from planchain_verifier.log._export import CHECKPOINT, ENTRY, EXTENSION, LOG, MAGIC, RUN, frame, pack_entry
from support.forge import ALLOW, LOG_KEY, ORIGIN, rule, scope
from support.invalid import invalid

READING = Reading(salt=bytes(16), effects=(PathEffect(kind="read", path="/work/a"),)).to_bytes()


def reader(forge, run="a"):
    contracts = {"cat": Contract(arguments=(Argument(name="path", role="read"),))}
    return forge.start(run, scope(PathRule(kind="read", glob="**")), contracts=contracts)


def before_the_checkpoint(forge, export, *frames):
    last = frame(CHECKPOINT, forge.checkpoint().encode())
    return export.removesuffix(last) + b"".join(frames) + last


def test_effects_removed_with_no_erasure(forge):
    forge.remove(reader(forge).act("cat", {"path": "a"}, reading=READING).index, "reading")
    with invalid("missing_detail", 1, "no erasure"):
        audit(forge.export(), forge.trust)
    assert "missing" in audit(forge.export(), forge.trust, allow_missing=True).unchecked


@pytest.mark.parametrize("part", ["detail", "reading"])
def test_every_absent_part_of_every_run_is_counted_and_the_first_is_named(forge, part):
    first, second = (forge.start(run, scope("note"), why="A reason") for run in "ab")
    forge.remove(second.first.index, part)
    forge.remove(first.act("note").index, "detail")
    forge.remove(forge.start("c", scope()).first.index, "reading")
    forge.remove(forge.start("d", scope("note")).act("note").index, "detail")
    with invalid("missing_detail", 1, "(4 such in all)"):
        audit(forge.export(), forge.trust)


def test_a_root_plan_that_commits_to_no_key(forge):
    forge.start("a", scope("note"), lie={"reading": None})
    forge.remove(0, "reading")
    with invalid("wrong_stamp", 0, "must commit to a key"):
        audit(forge.export(), forge.trust, allow_missing=True)


def test_only_a_plan_can_be_refused_as_unprovable(forge, agent):
    agent.act("note", lie={"verdict": "deny", "code": "unprovable"})
    with invalid("wrong_verdict", 1):
        audit(forge.export(), forge.trust)


def test_an_action_without_a_call_in_a_run_that_has_its_key(forge, agent):
    forge.write(Action, "a", agent.key, parent=agent.head, why="Nothing in particular", lie=ALLOW)
    with invalid("missing_detail", 1, "no call"):
        audit(forge.export(), forge.trust, allow_missing=True)


def test_every_earlier_checkpoint_is_compared(forge, agent):
    honest = forge.checkpoint()
    agent.act("note")
    with invalid("forked"):
        audit(forge.export(), forge.trust, checkpoints=[honest, sign_checkpoint(ORIGIN, 2, bytes(32), LOG_KEY)])


def test_one_runs_export_against_a_checkpoint_of_the_empty_log(forge, agent):
    def check(root):
        return audit(forge.export_run("a"), forge.trust, checkpoints=sign_checkpoint(ORIGIN, 0, root, LOG_KEY))

    assert check(EMPTY_ROOT).entries == 1
    with invalid("forked"):
        check(forge.tree.frontier.root())


def test_one_runs_entries_must_be_in_the_order_of_the_log(forge, agent):
    """A ledger that numbers a call before a revocation that it had already logged."""
    action, revocation = agent.act("note"), agent.revoke()
    root, called, revoked = forge.entries
    forge.rewrite([root])
    forge._append(revoked._replace(stamp=revocation.stamp.model_copy(update={"index": 1}).to_bytes()))
    forge._append(called._replace(stamp=action.stamp.model_copy(update={"index": 2}).to_bytes()))
    with invalid("repeated", 1, "moved"):
        audit(forge.export_run("a", [(index, forge.entries[index]) for index in (0, 2, 1)]), forge.trust)


@pytest.mark.parametrize("awake", [1, 512])
def test_an_outcome_ends_every_step_that_its_call_began(forge, monkeypatch, awake):
    monkeypatch.setattr("planchain_verifier.auditing._replay.RUNS_IN_MEMORY", awake)
    steps = dict.fromkeys(("build", "test"), Step(rules=(rule("make"),)))
    steps["ship"] = Step(rules=(rule("ship"),), after=(StepRef(name="build"), StepRef(name="test")))
    agent = forge.start("a", scope("*", steps=steps))
    action = agent.act("make")
    forge.start("b", scope())
    agent.finish(action)
    agent.act("ship")
    assert audit(forge.export(), forge.trust).calls == {"allow": 2, "ask": 0, "deny": 0}


def test_a_header_of_another_kind_or_without_a_run(forge, agent):
    header = (1).to_bytes(8) + b"a"
    rest = forge.export_run("a").removeprefix(MAGIC + frame(RUN, header))
    for changed in (frame(EXTENSION, header), frame(RUN, header[:8])):
        with invalid("damaged", cause="no header"):
            audit(MAGIC + changed + rest, forge.trust)


def test_an_entry_too_short_to_say_its_lengths(forge):
    with invalid("damaged", 0, "do not add up"):
        audit(MAGIC + frame(LOG, ORIGIN.encode()) + frame(ENTRY, bytes(15)), forge.trust)


def test_consistency_proofs_come_only_with_one_run_once_each_and_up_to_a_limit(forge, agent):
    proofs = [frame(EXTENSION, size.to_bytes(8)) for size in range(MAX_EXTENSIONS + 1)]
    whole, one_run = forge.export(), forge.export_run("a")
    assert audit(before_the_checkpoint(forge, one_run, *proofs[:-1]), forge.trust).entries == 1
    for export, frames in [(whole, proofs[:1]), (one_run, proofs[:1] * 2), (one_run, proofs)]:
        with invalid("damaged", cause="out of place"):
            audit(before_the_checkpoint(forge, export, *frames), forge.trust)


def test_one_entry_of_the_tree_cannot_stand_twice_in_one_runs_export(forge, agent):
    with invalid("repeated", 0, "repeated or moved"):
        audit(forge.export_run("a", forge.of_run("a") * 2), forge.trust)


def test_a_result_asked_for_at_once_covers_every_entry(forge, agent):
    agent.act("note")
    agent.act("wire", lie=ALLOW)
    with invalid("wrong_verdict", 2):
        audit(forge.export(), forge.trust)


def test_a_repeated_record_that_names_an_earlier_entry(forge, agent):
    outcome = agent.finish(agent.act("note"))
    again = forge.submit(outcome.envelope)
    with invalid("repeated", again.index):
        audit(forge.export(), forge.trust)


def test_requests_count_towards_the_questions_that_may_wait(agent):
    codes = [agent.request(Grant(allow=(rule("wire"),))).stamp.code for _ in range(MAX_WAITING + 1)]
    assert codes[-2:] == ["needs_approval", "over_limit"]


def test_an_entry_of_one_run_whose_last_part_is_shorter_than_it_says(forge, agent):
    [(_, stored)], export = forge.of_run("a"), forge.export_run("a")
    body = pack_entry(stored)
    *sizes, last = struct.unpack_from(">4I", body)
    overstated = frame(ENTRY, struct.pack(">4I", *sizes, last + 1) + body[16:])
    with invalid("damaged", cause="do not add up"):
        audit(export.replace(frame(ENTRY, body), overstated), forge.trust)
