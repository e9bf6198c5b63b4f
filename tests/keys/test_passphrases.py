import os
import pty
import select
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from planchain import Ledger, PlanchainError
from planchain._keys.folder import LocalKey
from planchain_schemas.keys import public_key
from support.commands import run
from support.ledgers import CLI, audited, planchain
from support.servers import PLAN, ThreadServer, home_keys

SECRET = "correct hörse"


@pytest.fixture
def locked(monkeypatch):
    """A ledger with an open run, whose owner key has since been encrypted."""
    with Ledger() as ledger:
        ledger.start(PLAN, id="shop")
        with monkeypatch.context() as patch:
            patch.setenv("PLANCHAIN_PASSPHRASE", SECRET)
            run("keys", "encrypt", "owner")
        yield ledger
        audited(ledger)


def on_a_terminal(command, *answers):
    """Types each answer after a prompt. Returns the exit status, and all that was shown."""
    ours, theirs = pty.openpty()
    take_terminal = "import os, sys; os.login_tty(os.dup(0)); os.execv(sys.argv[1], sys.argv[1:])"
    shown, waiting = b"", list(answers)
    with subprocess.Popen([sys.executable, "-c", take_terminal, *command], stdin=theirs) as process:
        os.close(theirs)
        try:
            while select.select([ours], [], [], 120)[0]:
                shown += os.read(ours, 4096)
                if waiting and shown.endswith((b".pem: ", b"passphrase: ", b"again: ")):
                    os.write(ours, waiting.pop(0).encode())
            process.kill()
        except OSError:  # the other end has closed
            pass
    os.close(ours)
    return process.returncode, shown.decode()


def test_agents_and_auditors_need_no_passphrase(locked):
    agent = locked.resume("shop")
    decision = agent.delegate("helper").authorize("note")
    locked.resume("shop/helper").finish(decision)
    assert agent.receipt(agent.authorize("note")) and locked.checkpoint()
    assert run("keys", "list", "--json")["owner"] in locked.trust()
    assert "(encrypted)" in run("keys", "list")
    with pytest.raises(PlanchainError, match=r"owner\.pem has a passphrase; set \$PLANCHAIN_PASSPHRASE_FILE"):
        locked.revoke("shop")


def test_an_agent_of_a_server_needs_no_passphrase(tmp_path, monkeypatch):
    with ThreadServer(tmp_path / "server") as server:
        with Ledger(server.url) as ledger, monkeypatch.context() as patch:
            decision = ledger.start(PLAN, id="shop").authorize("note")
            patch.setenv("PLANCHAIN_PASSPHRASE", SECRET)
            run("keys", "encrypt", "owner")
        run("finish", decision.id, "--ledger", server.url)
        with Ledger(server.url) as ledger:
            agent = ledger.resume("shop")
            assert agent.receipt(agent.authorize("note")) and agent.brief()


@pytest.mark.parametrize("saved", ["{}", "{}\n", "\ufeff{}\r\nanother line\r\n"])
def test_a_program_reads_it_from_a_file(locked, monkeypatch, saved):
    Path("secret").write_bytes(saved.format(SECRET).encode())
    monkeypatch.setenv("PLANCHAIN_PASSPHRASE_FILE", "secret")
    assert locked.start(PLAN).authorize("note")


def test_each_mistake_is_named(locked, monkeypatch):
    Path("empty").touch()
    Path("utf16").write_bytes(SECRET.encode("utf-16"))
    for variables, cause in [
        ({"": "wrong"}, "it is wrong"),
        ({"": "x" * 1024}, "1 to 1023 bytes"),
        ({"_FILE": "absent"}, "No such file"),
        ({"_FILE": "empty"}, "empty has 0"),
        ({"_FILE": "utf16"}, "not UTF-8"),
        ({"": SECRET, "_FILE": "empty"}, "keep one"),
    ]:
        with monkeypatch.context() as patch:
            for suffix, value in variables.items():
                patch.setenv(f"PLANCHAIN_PASSPHRASE{suffix}", value)
            assert cause in run("revoke", "shop", status=2)
    assert "no terminal" in run("keys", "new", "approver", "--encrypt", status=2)
    assert "takes no passphrase" in run("keys", "encrypt", "log", status=2)
    assert set(run("keys", "list", "--json")) == {"owner", "log"}


def test_it_can_be_changed_and_removed_and_outlasts_a_rotation(locked, monkeypatch):
    monkeypatch.setenv("PLANCHAIN_PASSPHRASE", SECRET)
    new = run("keys", "rotate", "owner", "--json")["key"]
    plain = [path for path in home_keys().folder.rglob("*owner*") if b"ENCRYPTED" not in path.read_bytes()]
    assert not plain
    assert "--new-passphrase-file" in run("keys", "encrypt", "owner", status=2)
    Path("next").write_text("another\n")
    run("keys", "encrypt", "owner", "--new-passphrase-file", "next")
    assert "it is wrong" in run("keys", "decrypt", "owner", status=2)
    monkeypatch.setenv("PLANCHAIN_PASSPHRASE", "another")
    assert run("keys", "decrypt", "owner", "--json")["key"] == new
    monkeypatch.delenv("PLANCHAIN_PASSPHRASE")
    locked.revoke("shop")
    assert home_keys().path("owner").stat().st_mode & 0o777 == 0o600


def test_a_changed_public_half_is_noticed(locked, monkeypatch):
    path = home_keys().path("owner")
    path.write_text(path.read_text().replace(run("keys", "list", "--json")["owner"], LocalKey().key_id))
    monkeypatch.setenv("PLANCHAIN_PASSPHRASE", SECRET)
    assert "was changed" in run("revoke", "shop", status=2)


def test_openssl_reads_our_file(locked):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    command = ["openssl", "pkey", "-in", home_keys().path("owner"), "-passin", "stdin", "-pubout", "-outform", "DER"]
    public = subprocess.run(command, input=SECRET.encode(), capture_output=True, check=True).stdout
    assert public.endswith(public_key(run("keys", "list", "--json")["owner"]))


def test_a_key_that_was_encrypted_elsewhere_works(monkeypatch):
    key, encryption = Ed25519PrivateKey.generate(), serialization.BestAvailableEncryption(SECRET.encode())
    home_keys().folder.mkdir()
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)
    home_keys().path("owner").write_bytes(pem.replace(b"\n", b"\r\n"))
    assert run("keys", "list", "--json") == {"owner": None}
    monkeypatch.setenv("PLANCHAIN_PASSPHRASE", SECRET)
    with Ledger() as ledger:
        assert ledger.start(PLAN)._lineage().owner == LocalKey(key.private_bytes_raw()).key_id


def test_the_command_line_asks_once_and_shows_nothing(locked):
    assert "no passphrase was typed" in on_a_terminal([CLI, "revoke", "shop"], "\x04")[1]
    status, shown = on_a_terminal([CLI, "revoke", "shop"], f"{SECRET}\n")
    assert (status, shown.count("Passphrase of owner.pem")) == (0, 1) and SECRET not in shown
    assert not locked.resume("shop").authorize("note")


def test_a_new_passphrase_is_typed_twice(monkeypatch):
    command = [CLI, "keys", "new", "approver", "--encrypt"]
    assert "differ" in on_a_terminal(command, "one\n", "two\n")[1]
    assert on_a_terminal(command, f"{SECRET}\n", f"{SECRET}\n")[0] == 0
    monkeypatch.setenv("PLANCHAIN_PASSPHRASE", SECRET)
    assert LocalKey.load(home_keys().path("approver")).key_id == run("keys", "list", "--json")["approver"]


def test_nothing_waits_for_a_person_who_cannot_answer(locked):
    piped = planchain("revoke", "shop", stdin=SECRET, start_new_session=True)
    assert piped.returncode == 2 and "has a passphrase" in piped.stderr and "Traceback" not in piped.stderr
    background = f"import subprocess; exit(subprocess.call([{CLI!r}, 'revoke', 'shop'], process_group=0))"
    library = "import planchain; planchain.Ledger().revoke('shop')"
    for program in (background, library):
        status, shown = on_a_terminal([sys.executable, "-c", program])
        assert status > 0 and "has a passphrase" in shown
