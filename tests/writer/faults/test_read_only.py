"""Reading, exporting and backing up a ledger on a read-only mount."""

import contextlib
import shutil
import subprocess

import pytest

from planchain import Ledger
from planchain_verifier import Trust, audit
from support.commands import run as command
from support.ledgers import CLI
from support.postgres import new_database
from support.servers import PLAN

MOUNT = 'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && exec "$@"'


def on_read_only(folder, *words):
    """The mount is in a namespace of the command's own."""
    words = ["unshare", "-rm", "sh", "-c", MOUNT, folder, *words]
    return subprocess.run(words, capture_output=True, text=True, cwd=folder.parent, timeout=300)


@pytest.mark.parametrize("state", ["closed", "in use", "snapshot", "snapshot without shared memory"])
def test_log_export_and_backup(tmp_path, state):
    folder = tmp_path / "a #1 ledger?"
    if not shutil.which("unshare") or on_read_only(tmp_path, "true").returncode:
        pytest.skip("needs `unshare` and mount namespaces")
    with contextlib.closing(Ledger(tmp_path / "live" if "snapshot" in state else folder)) as ledger:
        assert ledger.start(PLAN, id="shop").authorize("refund", {"amount": 17})
        trust = Trust.parse(ledger.trust())
        if state == "closed":
            ledger.close()
        elif "snapshot" in state:
            subprocess.run(["cp", "-a", tmp_path / "live", folder], check=True)
            (folder / "ledger.lock").unlink()
        if "without" in state:
            (folder / "ledger.db-shm").unlink()
        listed, exported, saved, asked = (
            on_read_only(folder, CLI, *words, "--ledger", folder)
            for words in (["log"], ["export", "export"], ["backup", "backup"], ["authorize", "shop", "note", "{}"])
        )
    assert "amount=17" in listed.stdout.replace(": ", "="), listed.stderr
    assert (exported.returncode, saved.returncode) == (0, 0), exported.stderr + saved.stderr
    assert audit((tmp_path / "export").read_bytes(), trust).entries == 2
    assert command("restore", tmp_path / "backup", "--db", tmp_path / "restored", "--json")["entries"] == 2
    assert asked.returncode and "Read-only file system" in asked.stdout + asked.stderr


def test_a_database_that_takes_no_writes_is_exported(tmp_path):
    with Ledger(database := new_database()) as ledger:
        ledger.start(PLAN, id="shop")
        trust = Trust.parse(ledger.trust())
    with Ledger(f"{database}?options=-c%20default_transaction_read_only%3Don") as standby:
        standby.export(tmp_path / "export")
        assert standby.resume("shop").authorize("note", {}).code == "unavailable"
    assert audit((tmp_path / "export").read_bytes(), trust).entries == 1
