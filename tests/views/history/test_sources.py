"""A folder, a server and an export give the same answers, and each says how far it can be believed."""

import subprocess

import pytest

from planchain._cli.sources import open_source
from planchain._writer.stores import Query
from planchain_verifier.log import Export, export_chunks
from support import stories
from support.forge import ALLOW, TRUST_TEXT, Forge, scope
from support.servers import CLI
from support.stories import answer, cli

READERS = (["show"], ["show", "PR-42"], ["log"], ["report"], ["explain", "--entry", 1])


def everything(run, entries, *place):
    questions = [["show"], ["show", run], ["log"], ["log", "--verdict", "deny", "-n", 1], ["report"]]
    questions += (["explain", "--entry", entry] for entry in entries)
    return [[line | {"assurance": None} for line in answer(*words, *place)] for words in questions]


@pytest.mark.parametrize(
    ("story", "run", "entries"),
    [(stories.drift, "PR-42", (0, 9, 11, 16, 17, 18)), (stories.fleet, "tuesday", (19, 26))],
)
def test_every_source_gives_the_same_answers(tmp_path, served, story, run, entries):
    written = story(tmp_path)
    written.ledger.close()
    expected = everything(run, entries, "--ledger", written.folder)
    assert everything(run, entries, "--export", written.export, "--trust", written.trust) == expected
    with served(written) as server:
        assert everything(run, entries, *server) == expected
        assert answer("report", *server, "--run", run, "--html", tmp_path / "page.html")[0]["total"]["runs"] == 1


def test_one_runs_export_answers_for_that_run(fleet, tmp_path):
    fleet.ledger.export(export := tmp_path / "run.export", run="tuesday")
    for words in (["log", "--run", "tuesday"], ["show", "tuesday"], ["explain", fleet.approved.id]):
        alone = answer(*words, "--export", export, "--trust", fleet.trust)
        assert alone == answer(*words, *fleet.audited)


def test_an_export_can_come_through_a_pipe(drift):
    words = [*CLI, "log", "--export", "/dev/stdin", "--run", "PR-42"]
    piped = subprocess.run(words, input=drift.export.read_bytes(), capture_output=True, check=True)
    assert piped.stdout.decode() == cli("log", *drift.live).stdout


def test_only_an_audit_under_the_readers_own_keys_is_called_verified(drift, tmp_path):
    def assurance(*words):
        return answer("report", *words)[0]["assurance"]

    assert assurance(*drift.live) == "live"
    assert assurance(*drift.exported) == "unverified"
    assert assurance(*drift.live, "--html", tmp_path / "page.html") == "self_checked"
    assert assurance(*drift.audited) == assurance(*drift.live, "--trust", drift.trust) == "verified"
    for words in READERS:
        assert "unverified: anyone could have written it" in cli(*words, *drift.exported).stderr


def reframed(change):
    def tamper(data):
        export = Export(data)
        entries = [stored for stored, _ in export.entries()]
        return b"".join(export_chunks(export.origin, change(entries), export.checkpoint))

    return tamper


def with_entry(number, change):
    return reframed(lambda entries: [*entries[:number], change(entries[number]), *entries[number + 1 :]])


TAMPERINGS = {
    "a changed byte": lambda data: data.read().replace(b"It looks unused", b"It looks Unused"),
    "cut off": lambda data: data.read()[:-400],
    "its end dropped": reframed(lambda entries: entries[:16]),
    "an entry dropped": reframed(lambda entries: entries[:16] + entries[17:]),
    "a changed argument": with_entry(16, lambda it: it._replace(detail=it.detail.replace(b"destroy", b"version"))),
    "a removed detail": with_entry(16, lambda it: it._replace(detail=None, reading=None)),
    "a changed signature": with_entry(16, lambda it: it._replace(envelope=it.envelope[:-8] + bytes(8))),
}


@pytest.mark.parametrize("tamper", TAMPERINGS.values(), ids=TAMPERINGS)
def test_a_tampered_export_is_never_shown_as_verified(drift, tmp_path, tamper):
    export, page = tmp_path / "tampered.export", tmp_path / "page.html"
    with drift.export.open("rb") as data:
        export.write_bytes(tamper(data))
    for words in READERS:
        result = cli(*words, "--export", export, "--trust", drift.trust)
        assert (result.exit_code, result.stdout) == (1, "")
        assert "Audit passed" not in result.stderr
    assert cli("report", "--html", page, "--export", export, "--trust", drift.trust).exit_code == 1
    assert "Audit failed" in page.read_text()
    assert "Audit passed" not in page.read_text()
    assert "terraform version" not in page.read_text()
    page.unlink()
    if cli("report", "--html", page, "--export", export).exit_code == 0:
        assert "Not audited" in page.read_text()


def test_another_ledgers_keys_fail_the_audit(drift, fleet, tmp_path):
    assert (
        cli("report", "--html", page := tmp_path / "page.html", *drift.exported, "--trust", fleet.trust).exit_code == 1
    )
    assert "Audit failed" in page.read_text()


def test_an_export_that_changes_after_its_audit_is_read_as_it_was(drift, fleet, tmp_path):
    (export := tmp_path / "log.export").write_bytes(drift.export.read_bytes())
    with open_source(None, export, drift.trust, None) as source:
        export.write_bytes(fleet.export.read_bytes())
        assert {entry.record.run for entry in source.entries(Query())} == {"PR-42"}


def test_a_wrong_allow_is_disputed_even_with_no_audit(tmp_path):
    forge = Forge()
    wrong = forge.start("r", scope("lookup")).act("wire", lie=ALLOW).id.hex()
    (export := tmp_path / "log.export").write_bytes(forge.export())
    (trust := tmp_path / "trust.txt").write_text(TRUST_TEXT)
    assert answer("explain", wrong, "--export", export)[0]["dispute"].startswith("the rules give deny (out_of_scope)")
    assert cli("explain", wrong, "--export", export, "--trust", trust).exit_code == 1


def test_erased_details_are_marked_and_the_figures_stay(tmp_path):
    story, page = stories.drift(tmp_path), tmp_path / "page.html"
    live, audited = ("--ledger", story.folder), ("--export", story.export, "--trust", story.trust)
    before = answer("report", *live)
    with story.ledger as ledger:
        ledger.erase("PR-42")
        ledger.export(story.export)
    assert answer("report", *live) == before
    assert everything("PR-42", (5, 11, 16, 17, 19, 23), *live) == everything("PR-42", (5, 11, 16, 17, 19, 23), *audited)

    (found,) = answer("explain", story.destroy.id, *live)
    assert (found["erased"], found["code"], "args" in found) == (True, "denied", False)
    assert "the ledger's word" in found["rules"][0]
    assert answer("log", *live, "--tool", "bash") == answer("log", *audited, "--tool", "bash") == []
    assert cli("report", "--html", page, *audited).exit_code == 0
    assert "Details erased by their owner" in page.read_text()
    commands = (["log"], ["show", "PR-42"], ["explain", story.destroy.id])
    for shown in (page.read_text(), *(cli(*words, *live).stdout for words in commands)):
        assert "(erased)" in shown
        assert not any(words in shown for words in ("main.tf", "It looks unused", "Only staging has"))


def test_after_an_erasure_by_age_later_calls_are_still_judged_again(tmp_path):
    story = stories.fleet(tmp_path)
    with story.ledger as ledger:
        ledger.erase(older_than=86_400 - 10)  # up to Tuesday's approval
    (found,) = answer("explain", "--entry", 23, "--ledger", story.folder)
    assert (found["args"], found["dispute"], found["answered"][0]["approved"]) == ({"amount": 60}, None, True)
    assert found["rules"][0].startswith("Approval is required by")
    assert answer("explain", found["question"], "--ledger", story.folder)[0]["erased"]


def test_files_that_cannot_be_used(drift, tmp_path):
    for words, cause in (
        (["log", "--export", drift.trust], "not a Planchain export"),
        (["log", "--export", tmp_path / "none"], "No such file"),
        (["log", "--ledger", tmp_path / "none"], "there is no ledger"),
        (["log", *drift.live, *drift.exported], "not both"),
        (["report", *drift.exported, "--html", drift.export], "would overwrite"),
        (["report", *drift.live, "--html", drift.folder / "ledger.db"], "part of the ledger"),
        (["report", *drift.live, "--html", tmp_path / "none" / "page.html"], "cannot write"),
        (["report", *drift.live, "--html", tmp_path / "page.html", "--run", "none"], "there is no run"),
    ):
        result = cli(*words)
        assert (result.exit_code, cause in result.stderr) == (2, True), result.output
