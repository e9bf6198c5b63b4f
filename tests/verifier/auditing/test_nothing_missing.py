"""Rollbacks, forks, witnesses, erasures and one run's export."""

import pytest

from planchain_verifier.log import WITNESS_KEY, cosign, run_export_chunks, verifier_key
from support.audits import audit
from support.forge import ALLOW, LOG_KEY, NOW, ORIGIN, Forge, Key, scope, story, trusting
from support.invalid import invalid


def history(*texts):
    forge = Forge()
    agent = forge.start("a", scope("note"))
    for text in texts:
        agent.act("note", {"text": text})
    return forge


def test_earlier_checkpoints_of_the_same_history_pass():
    forge = history("x", "y", "z")
    earlier = [Forge().checkpoint(), history("x").checkpoint(), forge.checkpoint()]
    assert audit(forge.export(), forge.trust, checkpoints=earlier).unchecked == {}
    assert "rollback" in audit(forge.export(), forge.trust, checkpoints=earlier[:1]).unchecked


def test_a_restored_backup():
    restored, seen = history("x"), history("x", "y", "z").checkpoint()
    assert "rollback" in audit(restored.export(), restored.trust).unchecked
    with invalid("rolled_back", 2, "checkpoint of 4"):
        audit(restored.export(), restored.trust, checkpoints=[seen])


def test_a_restored_backup_that_has_grown_again():
    with invalid("forked", cause="first 3 entries"):
        audit(history("x", "other", "more").export(), trusting(), checkpoints=[history("x", "y").checkpoint()])


def test_two_histories_shown_to_two_auditors():
    first, second = history("x", "y"), history("x", "z")
    theirs = audit(first.export(), trusting()).checkpoint
    assert audit(second.export(), trusting()).size == 3
    with invalid("forked", cause="two histories"):
        audit(second.export(), trusting(), checkpoints=[theirs])


@pytest.mark.parametrize(
    "saved", [str.strip, lambda note: "\ufeff" + note.replace("\n", "\r\n"), lambda note: note + "\n"]
)
def test_a_checkpoint_as_people_save_it(saved):
    forge = history("x")
    assert audit(forge.export(), forge.trust, checkpoints=[saved(forge.checkpoint())]).unchecked == {}


def test_an_earlier_checkpoint_that_the_log_did_not_sign_accuses_nobody():
    with invalid("bad_checkpoint", cause="an earlier checkpoint cannot be used"):
        audit(history().export(), trusting(), checkpoints=[Forge(log_key=Key("stranger")).checkpoint()])


def test_the_quorum_of_witnesses_is_enforced():
    forge = history("x")
    lines = [f"witness {verifier_key(name, Key(name).key_id, WITNESS_KEY)}" for name in ("w1", "w2", "w3")]
    trust, note = trusting(*lines, "quorum 2"), forge.checkpoint()
    w1, w2, stranger = (cosign(note, name, Key(name), time=NOW) for name in ("w1", "w2", "w9"))
    assert audit(forge.export(checkpoint=note + w1 + w2), trust, checkpoints=[note]).witnesses == ("w1", "w2")
    with invalid("too_few_witnesses"):
        audit(forge.export(checkpoint=note + w1 + cosign(note, "w1", Key("w1"), time=NOW + 1) + stranger), trust)
    with invalid("too_few_witnesses", cause="requires 3"):
        audit(forge.export(checkpoint=note + w1 + w2), trusting(*lines))


def test_a_rotated_log_key_vouches_only_for_its_own_time():
    new = Key("new log key")
    trust = trusting(f"log {verifier_key(ORIGIN, new.key_id)}", f"distrust {LOG_KEY.key_id} from 2")
    forge = history("x", "y")
    with invalid("distrusted_key"):
        audit(forge.export(), trust)
    forge.log_key = new
    assert audit(forge.export(), trust, checkpoints=[history("x").checkpoint()]).size == 3


@pytest.mark.parametrize(("index", "part"), [(2, "detail"), (0, "detail"), (0, "reading")])
def test_a_detail_removed_with_no_erasure(index, part):
    forge, _ = story("a")
    forge.remove(index, part)
    with invalid("missing_detail", index, "no erasure"):
        audit(forge.export(), forge.trust)
    assert "no erasure: 1" in audit(forge.export(), forge.trust, allow_missing=True).unchecked["missing"]


@pytest.mark.parametrize("key", [False, True])
def test_an_erased_run_still_passes(key):
    forge, agent, _ = story("a", "b")
    before = audit(forge.export(), forge.trust)
    agent.erase(key=key)
    for export in (forge.export(), forge.export_run("a")):
        assert "by their owner: 10." in audit(export, forge.trust).unchecked["erased"]
    assert audit(forge.export(), forge.trust).calls == before.calls


def test_the_key_can_be_erased_while_later_details_stay():
    forge, agent = story("a")
    agent.erase(1, key=True)
    assert "keyless" in audit(forge.export(), forge.trust).unchecked


def test_an_erasure_covers_only_what_it_names():
    for index, part in [(7, "detail"), (1, "detail"), (0, "reading")]:  # a later entry, another run's, the key
        forge = Forge()
        agent = forge.start("a", scope("note"))
        forge.start("b", scope("note"), why="routine")
        for _ in range(6):
            agent.act("note")
        agent.erase(6)
        assert "erased" in audit(forge.export(), forge.trust).unchecked
        forge.remove(index, part)
        with invalid("missing_detail", index):
            audit(forge.export(), forge.trust)


def test_only_the_owner_can_erase():
    forge, agent = story("a")
    erasure = agent.erase(signer=agent.key, lie=ALLOW)
    with invalid("wrong_signer", erasure.index):
        audit(forge.export(), forge.trust)


def test_one_runs_export_passes_and_holds_nothing_of_other_runs():
    forge, *_ = story("mine", "theirs")
    export = forge.export_run("mine")
    result = audit(export, forge.trust)
    assert (result.run, result.runs, result.entries, result.size) == ("mine", 1, 18, 36)
    assert list(result.unchecked) == ["rollback", "after_end", "other_runs"]
    assert b"theirs" not in export
    assert not any(part in export for _, stored in forge.of_run("theirs") for part in stored if part)


def test_an_action_hidden_from_one_runs_export():
    forge, *_ = story("a", "b")
    entries = forge.of_run("a")
    with invalid("missing_entry", entries[2][0], "number 2 of the run 'a', where 1 is due"):
        audit(forge.export_run("a", entries[:1] + entries[2:]), forge.trust)


def test_any_entry_before_the_close_is_missed():
    forge, *_ = story("a", "b")
    entries = forge.of_run("a")
    for hidden in range(1, len(entries) - 1):
        with invalid("missing_entry", entries[hidden + 1][0]):
            audit(forge.export_run("a", entries[:hidden] + entries[hidden + 1 :]), forge.trust)


def test_a_run_without_its_close_is_not_called_complete():
    forge, *_ = story("a", "b")
    assert "open_run" in audit(forge.export_run("a", forge.of_run("a")[:-1]), forge.trust).unchecked


def test_one_runs_export_must_hold_that_run_and_no_other():
    forge, *_ = story("a", "b")
    with invalid("wrong_run", 1):
        audit(forge.export_run("a", forge.of_run("b")), forge.trust)
    with invalid("missing_entry"):
        audit(forge.export_run("a", []), forge.trust)
    with invalid("repeated", 0):
        audit(forge.export_run("a", forge.of_run("a")[:1] * 2), forge.trust)


def test_an_entry_that_is_not_in_the_tree():
    forge, other = history("x", "y"), history("x", "z")
    with invalid("bad_proof", 2):
        audit(forge.export_run("a", other.of_run("a")), forge.trust)
    with invalid("wrong_root"):
        audit(b"".join(run_export_chunks("a", forge.of_run("a"), other.checkpoint(), forge.tree)), forge.trust)


def test_one_runs_export_against_an_earlier_checkpoint():
    forge, earlier = history("x", "y", "z"), [history("x").checkpoint()]
    assert "rollback" not in audit(forge.export_run("a", since=[2]), forge.trust, checkpoints=earlier).unchecked
    with invalid("no_consistency_proof"):
        audit(forge.export_run("a"), forge.trust, checkpoints=earlier)
    for fork in (history("other"), history("x", "y", "other")):
        with invalid("forked"):
            audit(forge.export_run("a", since=[2]), forge.trust, checkpoints=[fork.checkpoint()])
