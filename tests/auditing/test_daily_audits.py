"""`verify` in several processes, and from the state that the last audit saved."""

import multiprocessing
import os
import pty
import random
import re
import signal
import sqlite3
import subprocess

import pytest

from planchain import Ledger
from planchain._auditing import processes, state_file
from planchain._keys.folder import LocalKey
from planchain._scratch import Scratch
from planchain_schemas.scope import Step
from planchain_verifier.auditing import Saved
from planchain_verifier.log import export_chunks
from support.commands import run as command
from support.forge import ALLOW, ORIGIN, OWNER, Forge, rule, scope, story
from support.ledgers import CLI, open_ledger
from support.servers import ThreadServer

PLAN = {
    "goal": "Refund",
    "allow": {"call": {"refund": {"to": {"from": "user"}}}},
    "steps": {"cap": {"call": ["refund"], "max_calls": 2, "shared": "refunds"}},
}


@pytest.fixture(autouse=True)
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def verify(*more, status=0, export="log"):
    return command("verify", export, "--trust", "trust", "--state", "state", "--json", *more, status=status)


def hand_over(tmp_path, forge, after=0, trust=None):
    (tmp_path / "trust").write_text(trust or forge.trust.text())
    chunks = export_chunks(ORIGIN, forge.entries[after:], forge.checkpoint(), start=after)
    (tmp_path / "log").write_bytes(b"".join(chunks))


@pytest.mark.parametrize(("way", "jobs"), [("folder", 1), ("folder", 3), ("server", 1)])
def test_each_day_is_judged_by_the_state_of_the_days_before(tmp_path, way, jobs):
    def audit_the_day(after):
        command("export", "log", "--after", after, "--ledger", place)
        return verify("--jobs", jobs)

    with (
        ThreadServer(tmp_path / "ledger") as server,
        Ledger(place := server.url if way == "server" else "own") as ledger,
    ):
        first = ledger.start(PLAN, id="first")
        first.hear("Refund ann@shop.example")
        waiting = first.authorize("refund", {"to": "ann@shop.example"})
        (tmp_path / "trust").write_text(ledger.trust())
        monday = audit_the_day(0)
        assert (monday["entries"], monday["began_at"]) == (3, 0) and "saved_state" not in monday["unchecked"]
        assert (tmp_path / "state").stat().st_mode & 0o777 == 0o600

        first.finish(waiting)
        assert first.authorize("refund", {"to": "ann@shop.example"})
        for name in "abcd":
            (run := ledger.start(PLAN, id=name)).hear("Refund bob")
            assert run.authorize("refund", {"to": "bob"}).code == "over_limit"
        tuesday = audit_the_day(monday["size"])
        assert (tuesday["entries"], tuesday["began_at"], tuesday["runs"]) == (14, 3, 4)
        assert tuesday["calls"] == {"allow": 1, "ask": 0, "deny": 4}
        assert "The first 3 entries were not judged again" in tuesday["unchecked"]["saved_state"]
        assert "rollback" not in tuesday["unchecked"]

        assert b"ann@shop.example" in (tmp_path / "state").read_bytes()
        first.close()
        ledger.erase("first")
        assert audit_the_day(0)["entries"] == 2
        assert b"ann@shop.example" not in (tmp_path / "state").read_bytes()
        assert audit_the_day(tuesday["size"] + 2)["entries"] == 0


@pytest.mark.parametrize("lie", ["limit", "repeat"])
def test_a_lie_that_only_yesterdays_entries_show_is_caught_and_saves_nothing(tmp_path, lie):
    forge = Forge()
    agent = forge.start("a", scope("pay", steps={"cap": Step(rules=(rule("pay"),), max_calls=1)}))
    paid = agent.act("pay")
    hand_over(tmp_path, forge)
    verify()
    saved = (tmp_path / "state").read_bytes()
    if lie == "limit":
        agent.act("pay", lie=ALLOW | {"charges": paid.stamp.charges})
    else:
        forge.submit(paid.envelope, forge.entries[1].detail, lie={})
    hand_over(tmp_path, forge, after=2)
    failure = verify(status=1)
    assert (failure["code"], failure["entry"]) == ("wrong_verdict" if lie == "limit" else "repeated", 2)
    assert (tmp_path / "state").read_bytes() == saved


@pytest.mark.parametrize(("after", "code"), [(0, "forked"), (2, "wrong_root")])
def test_a_rewritten_past_does_not_pass(tmp_path, after, code):
    honest, forked = Forge(), Forge()
    for forge, tool in ((honest, "note"), (forked, "wire")):
        (agent := forge.start("a", scope("note"))).act(tool)
    hand_over(tmp_path, honest)
    verify()
    agent.spend(tokens=1)
    hand_over(tmp_path, forked, after)
    assert verify(status=1)["code"] == code


def test_a_state_is_used_only_where_it_still_holds(tmp_path):
    forge, agent = story("a")
    size, trust = len(forge.entries), forge.trust.text()
    hand_over(tmp_path, forge, after=3)
    assert verify(status=1)["code"] == "needs_state"
    hand_over(tmp_path, forge)
    verify()
    hand_over(tmp_path, forge, after=3)
    assert f"--after {size}" in verify(status=1)["error"]
    hand_over(tmp_path, forge, size, f"{trust}distrust {OWNER.key_id} from 1\n")
    assert "no longer trusts" in verify(status=1)["error"]
    hand_over(tmp_path, forge, size, f"{trust}distrust {OWNER.key_id} from {size}\nowner {LocalKey().key_id}\n")
    assert verify()["began_at"] == size
    (tmp_path / "log").write_bytes(forge.export_run(agent.name))
    assert "one run" in verify(status=1)["error"]


def test_details_that_were_missing_stay_missing(tmp_path):
    forge = Forge()
    forge.start("a", scope("note")).act("note")
    forge.remove(1, "detail")
    hand_over(tmp_path, forge)
    verify("--allow-missing")
    hand_over(tmp_path, forge, after=2)
    assert verify(status=1)["code"] == "missing_detail"
    assert "missing" in verify("--allow-missing")["unchecked"]


@pytest.mark.parametrize("kind", ["text", "database"])
def test_another_file_is_not_taken_for_a_state(tmp_path, kind):
    hand_over(tmp_path, story("a")[0])
    if kind == "text":
        (tmp_path / "state").write_text("Notes that must not be lost. " * 20)
    else:
        sqlite3.connect(tmp_path / "state").execute("CREATE TABLE audit (saved)").connection.close()
    before = (tmp_path / "state").read_bytes()
    assert "cannot use state as an audit's state" in command(
        "verify", "log", "--trust", "trust", "--state", "state", status=2
    )
    assert (tmp_path / "state").read_bytes() == before


def test_the_first_fault_is_reported_whichever_process_meets_it(tmp_path):
    forge, *_ = story("a", "b", "c")
    envelope = forge.entries[33].envelope
    forge.entries[33] = forge.entries[33]._replace(envelope=envelope[:-1] + bytes([envelope[-1] ^ 1]))
    hand_over(tmp_path, forge)
    (tmp_path / "log").write_bytes((tmp_path / "log").read_bytes()[:-9])
    failure = verify("--jobs", 2, status=1)
    assert (failure["code"], failure["entry"]) == ("bad_signature", 33) and not (tmp_path / "state").exists()


@pytest.mark.parametrize(
    ("words", "verb"),
    [
        ("export again", "Exporting"),
        ("verify log --trust trust", "Verifying"),
        ("report --html page", "Verifying"),
        ("report", "Reading: entry"),
    ],
)
def test_long_work_shows_progress_at_a_terminal_and_nowhere_else(tmp_path, monkeypatch, words, verb):
    with open_ledger("ledger") as ledger:
        run = ledger.start(PLAN)
        for _ in range(300):
            run.authorize("refund", why="long " * 1000)
        ledger.export("log")
        (tmp_path / "trust").write_text(ledger.trust())
    monkeypatch.setenv("PLANCHAIN_HOME", str(tmp_path / "ledger"))
    monkeypatch.setenv("TERM", "xterm")
    ours, theirs = pty.openpty()
    subprocess.run([CLI, *words.split()], stdout=subprocess.DEVNULL, stderr=theirs, check=True, timeout=120)
    os.write(theirs, b".")  # or a command that drew nothing would leave this test waiting
    assert verb.encode() in os.read(ours, 2**16)
    assert verb not in command(*words.split())
    os.close(ours), os.close(theirs)


def test_no_page_of_the_state_keeps_a_copy_of_what_was_erased(tmp_path):
    draw, state, saved = random.Random(1), tmp_path / "state", None
    people = {draw.randbytes(8): b"<person %d>" % number for number in range(3000)}
    words = [(key, name + bytes(draw.randrange(400))) for key, name in people.items()]
    erased = list(people)[::2]
    days = [*(words[day::6] for day in range(6)), [(key, b"") for key in erased]]
    for day, values in enumerate(days):
        with Scratch(file=(file := tmp_path / str(day))) as layer:
            for key, value in values:
                layer[key] = value
            layer.keep()
        before, saved = saved, Saved(format=1, checkpoint="", size=day, peaks=(), trust="", counts={})
        state_file.save(state, [file], before, saved)
    assert set(re.findall(rb"<person \d+>", state.read_bytes())) == set(list(people.values())[1::2])


def test_an_export_on_a_descriptor_is_audited_in_parts(tmp_path):
    hand_over(tmp_path, story("a", "b")[0])
    with (tmp_path / "log").open("rb") as export:
        assert verify("--jobs", 2, export=f"/dev/fd/{export.fileno()}")["runs"] == 2


def test_ctrl_c_does_not_reach_a_process_that_is_still_starting(tmp_path, monkeypatch):
    def interrupt_the_others(*work):
        started = set(multiprocessing.active_children()) - earlier
        assert started
        for process in started:
            os.kill(process.pid, signal.SIGINT)
        return check(*work)

    check, earlier = processes._check_until_overtaken, set(multiprocessing.active_children())
    monkeypatch.setattr(processes, "_check_until_overtaken", interrupt_the_others)
    hand_over(tmp_path, story("a", "b")[0])
    assert verify("--jobs", 2)["runs"] == 2
