"""A backup from before a key was replaced."""

import shutil
import subprocess

import pytest

from planchain import Ledger, LedgerError, Refused
from planchain._keys.folder import LocalKey
from support.commands import run as command
from support.ledgers import audited
from support.servers import PLAN, ThreadServer


@pytest.fixture
def live(tmp_path):
    with Ledger(tmp_path / "live") as ledger:
        ledger.start(PLAN, id="shop")
    return tmp_path / "live"


@pytest.fixture
def stolen(live, tmp_path):
    """The owner's key, which is replaced some entries after a backup and a copy of the folder."""
    key = LocalKey.load(live / "keys" / "owner.pem")
    command("backup", tmp_path / "backup", "--db", live, "--all-keys")
    shutil.copytree(live, tmp_path / "copy")
    with Ledger(live) as ledger:
        assert all(ledger.resume("shop").authorize("note", {}) for _ in range(3))
        command("keys", "rotate", "owner", "--db", live)
        command("keys", "rotate", "log", "--db", live)
        (tmp_path / "trust.txt").write_text(ledger.trust())
    return key


def assert_distrusted(key, place):
    with Ledger(place, owner=key) as thief:
        for attempt in (lambda: thief.start(PLAN), lambda: thief.revoke("shop")):
            with pytest.raises(Refused, match=r"not a trusted owner|no longer trusted"):
                attempt()
        assert thief.resume("shop").authorize("note", {})


def test_restore_keeps_the_old_keys_distrusted_and_they_can_be_replaced_again(live, stolen, tmp_path):
    shutil.rmtree(live)
    told = command("restore", tmp_path / "backup", "--db", live, "--json")
    assert stolen.key_id in told["distrusted"] and stolen.key_id not in told["trusted"]
    assert_distrusted(stolen, live)
    with Ledger(live) as ledger:
        with pytest.raises(LedgerError, match="distrusted"):
            ledger.checkpoint()
        command("keys", "rotate", "owner", "--db", live)
        command("keys", "rotate", "log", "--db", live)
        ledger.revoke("shop")
        assert audited(ledger).entries == 3


def test_the_successors_stay_in_their_folder_and_work(live, stolen, tmp_path):
    (live / "ledger.db").unlink()
    command("restore", tmp_path / "backup", "--db", live)
    assert_distrusted(stolen, live)
    with Ledger(live) as ledger:
        ledger.revoke("shop")
        assert audited(ledger).entries == 3


def test_another_machine_needs_the_trust_file(stolen, tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_state_path", lambda _: tmp_path / "another machine")
    restore = ("restore", tmp_path / "backup", "--db", tmp_path / "new")
    assert "--trust FILE" in command(*restore, status=2)
    (tmp_path / "other.txt").write_text(Ledger().trust())
    assert "is of the log" in command(*restore, "--trust", tmp_path / "other.txt", status=2)
    command(*restore, "--trust", tmp_path / "trust.txt")
    assert_distrusted(stolen, tmp_path / "new")
    told = command("restore", tmp_path / "backup", "--db", tmp_path / "blind", "--unsafe-trust-backup", "--json")
    assert stolen.key_id in told["trusted"]


def test_a_copy_of_the_folder_that_is_put_in_its_place(live, stolen, tmp_path):
    shutil.rmtree(live)
    (tmp_path / "copy").rename(live)
    assert_distrusted(stolen, live)


def test_a_rollback_of_keys_alone_stops_an_open_ledger(live, tmp_path):
    with Ledger(live) as ledger:
        subprocess.run(["cp", "-a", live, tmp_path / "copy"], check=True)
        command("keys", "rotate", "owner", "--db", live)
        assert (run := ledger.resume("shop")).check("note", {})
        subprocess.run(["cp", "-a", f"{tmp_path}/copy/.", live], check=True)
        assert "lost a change of its keys" in run.authorize("note", {}).message


def test_a_token_that_was_revoked_since_does_not_come_back(live, tmp_path):
    token = command("token", "create", "audit", "--role", "auditor", "--db", live, "--json")["token"]
    command("backup", tmp_path / "backup", "--db", live)
    command("token", "revoke", "audit", "--db", live)
    assert "token create" in command("restore", tmp_path / "backup", "--db", tmp_path / "new")
    with ThreadServer(tmp_path / "new") as server:
        assert server.ask(token, "/v1/trust")[0] == 401
