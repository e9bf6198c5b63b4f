"""The library and the command line give the same answers wherever the log is kept."""

import contextlib
import re
from difflib import unified_diff
from pprint import pformat

import pytest

from planchain import Ledger, PlanchainError, Run
from planchain._keys.folder import LocalKey
from planchain._writer.stores import Query
from planchain._writer.stores.opening import open_store
from planchain_verifier import Trust, audit, check_receipt
from support.commands import run as command
from support.ledgers import Clock
from support.postgres import new_database
from support.servers import ThreadServer

PLAN = {
    "goal": "Refund what customers are owed",
    "tools": {"bash": {"shell": "command"}, "login": {"secret": ["password"]}},
    "allow": {"shell": ["git status"], "call": {"refund": {"order": "any", "amount": {"max": 50}}, "login": "any"}},
    "ask": {"shell": ["git push"], "call": {"refund": {"amount": {"min": 51, "max": 100}}}},
    "steps": {"refunds": {"call": {"refund": "any"}, "max_total": {"amount": 500}, "once_per": "order"}},
    "budget": {"calls": 50, "usd": 5},
}
ODD_IDS = ("nobody", "", "/", "shop/", "shop/nobody", "a\0b", "\udcff", "x" * 200_000)
elsewhere_than_a_folder = pytest.mark.parametrize("way", ["postgresql", "http+sqlite", "http+postgresql"])


@contextlib.contextmanager
def kept(way, folder, clock):
    """The location for clients, and that of the store."""
    store = new_database() if "postgresql" in way else str(folder / way)
    with ThreadServer(store, clock=clock) if "http" in way else contextlib.nullcontext() as server:
        yield server.url if server else store, store


def work(location, folder, clock):
    """Use every call, as separate processes would. Returns what each gave, and the names of those used."""
    heard, used = [], set()

    def do(handle, name, /, *args, **options):
        used.add(f"{type(handle).__name__}.{name}")
        try:
            result = getattr(handle, name)(*args, **options)
        except PlanchainError as error:
            kind = next(kind for kind in type(error).__mro__ if kind.__module__ == "planchain._errors")
            result = (kind.__name__, getattr(error, "code", None), pformat(getattr(error, "example", None)), str(error))
        if name not in ("trust", "checkpoint", "receipt", "guard", "tools") or isinstance(result, tuple):
            heard.append(re.sub(r"did:key:\w+|\b[0-9a-f]{12,64}\b", "…", f"{name}: {result!r}"))
        return result

    def owner(name, /, *args, **options):
        with Ledger(location, clock=clock) as opened:
            return do(opened, name, *args, **options)

    def audited(**options):
        owner("export", folder / "export", **options)
        result = audit((folder / "export").read_bytes(), trust, checkpoints=[early])
        heard.append(repr((result.entries, result.calls, sorted(result.unchecked))))

    ledger = Ledger(location, clock=clock)
    run = do(ledger, "start", PLAN, id="shop", workspace=folder / "work", why="Asked to")
    do(ledger, "start", PLAN, id="shop", workspace=folder / "work")
    other = do(ledger, "start", PLAN, id="other", workspace=folder / "work")
    trust, early = Trust.parse(owner("trust")), owner("checkpoint")
    clerk = do(run, "delegate", "clerk", {"allow": {"call": {"refund": "inherit"}}}, why="Many orders")
    do(run, "delegate", "clerk")
    do(clerk, "refine", {"allow": {"call": {"wire": "any"}}})
    do(run, "refine", {"allow": "inherit", "keep": ["clerk"]})
    do(run, "refine", {"allow": "inherit", "keep": ["nobody"]})
    paid = do(clerk, "authorize", "refund", {"order": 1, "amount": 5}, why="Broken")
    for name in ("check", "authorize"):
        do(run, name, "refund", {"order": 1, "amount": 5})
        do(run, name, "bash", {"command": "git status && rm -r ."})
        do(run, name, "login", {"password": "hunter2"})
        do(run, name, "refund", {"amount": float("nan")})
    assert check_receipt(do(clerk, "receipt", paid), ("refund", {"order": 1, "amount": 5}), trust, clock()) == paid.id
    for handle in (run, clerk, clerk):
        do(handle, "finish", paid.id[:12], result="done")
    assert do(other, "guard", name="login")(lambda password: 7)("hunter2") == 7
    assert len(do(other, "tools")) == 3

    do(other, "hear", "Refund order 9")
    do(clerk, "hear", "The user says so")
    do(other, "task", {"goal": "Refund", "allow": {"call": ["refund", "wire"]}})
    do(do(other, "delegate", "helper"), "check", "bash", {"command": "git status"})
    do(other, "brief")
    owner("clear_memory", "news")

    asked = [do(clerk, "authorize", "refund", {"order": order, "amount": 60}, evidence=paid) for order in (2, 3)]
    push = do(run, "authorize", "bash", {"command": "git push"})
    request = do(clerk, "request", {"allow": {"call": {"mail": "any"}}, "budget": {"calls": 60}}, why="To tell them")
    owner("pending")
    do(clerk, "wait", asked[0], 0)
    owner("approve", asked[0].id, approver=LocalKey())
    for name, id in (("approve", asked[0].id), ("reject", asked[1].id), ("approve", request.id), ("reject", paid.id)):
        owner(name, id)
    do(clerk, "wait", request, 0)
    for order in (2, 3):
        do(clerk, "authorize", "refund", {"order": order, "amount": 60})
    owner("approve", push.id, why="Fine")
    owner("pending", approved=True)
    owner("withdraw_approval", push.id)
    owner("grant", push.id)
    owner("grant", do(clerk, "authorize", "refund", {"note": "x", "order": 4, "amount": 120}).id)
    owner("grant", do(run, "authorize", "lookup", {"order": 4}).id)
    do(clerk, "spend", tokens=10, usd=0.25)
    do(do(ledger, "resume", "shop/clerk"), "brief")
    owner("resume", "shop/clerk", key=LocalKey())
    for id in ODD_IDS:
        for name in ("resume", "revoke", "erase", "approve", "grant"):
            heard.append(repr((name, id[:20], owner(name, id)[:3])))
            del heard[-2]
    do(run, "receipt", asked[1].id)
    do(run, "revoke", "clerk")
    do(clerk, "authorize", "refund", {"order": 5, "amount": 5})
    audited(run="shop", checkpoints=[early])
    owner("export", folder / "export", run="nobody")

    worker, fleet = LocalKey(), PLAN | {"params": {"customer": "text"}}
    owner("issue", fleet, name="fleet", starters=[worker.key_id], workspace=folder / "work")
    ticket = do(ledger, "start_from", "fleet", id="ticket", params={"customer": "c-100"}, subject="c-100", key=worker)
    do(ticket, "shell", "rm -r .")
    owner("withdraw", "fleet", stop_runs=True)
    do(ticket, "check", "refund", {"order": 1, "amount": 5})
    do(ledger, "start_from", "fleet", params={"customer": "c-200"}, key=worker)
    owner("erase", subject="c-100")

    clock.now += 100
    owner("erase", "other")
    do(other, "close", "done")
    owner("erase", older_than=3600)
    owner("erase", "other")  # now that it has ended, its key goes too
    heard.append(repr([row.reading for row in ledger._backend.rows(Query(run="other"))]))
    audited()
    do(ledger, "close")
    owner("revoke", "other", why="Enough")
    return heard, used


@elsewhere_than_a_folder
def test_every_call_answers_as_it_does_on_a_folder(way, tmp_path):
    (tmp_path / "work").mkdir()
    expected, used = work(tmp_path / "folder", tmp_path, Clock())
    public = {f"{kind.__name__}.{name}" for kind in (Ledger, Run) for name in vars(kind) if not name.startswith("_")}
    assert public - used == {"Run.id"}
    with kept(way, tmp_path, clock := Clock()) as (location, _):
        heard, _ = work(location, tmp_path, clock)
    assert not (differences := "\n".join(unified_diff(expected, heard, n=0))), differences


@elsewhere_than_a_folder
def test_the_commands_read_what_they_read_in_its_export(way, tmp_path):
    (tmp_path / "work").mkdir()
    with kept(way, tmp_path, clock := Clock()) as (location, store):
        work(location, tmp_path, clock)
        command("export", export := tmp_path / "export", "--ledger", location)
        filters = ["--run shop", "--agent clerk", "--tool refund --verdict deny", "--kind plan", "--last 3"]
        entries = len(command("log", "--ledger", location).splitlines())
        lines = ["show", "show shop", "show other", "report", "report --run shop", "log"]
        lines += [*(f"log {words}" for words in filters), *(f"explain --entry {n}" for n in range(entries))]
        for line in lines:
            exported = command(*line.split(), "--export", export).split("\n", 1)[1]  # after its warning
            assert command(*line.split(), "--ledger", location) == exported, line
        assert "Audit passed" in command("report", "--html", tmp_path / "page.html", "--ledger", location)
        assert PLAN["goal"] in (tmp_path / "page.html").read_text()
        assert "refund" in command("learn", "shop", "--ledger", location)

        assert command("doctor", "--db", store, "--json")["entries"] == entries
        with (opened := open_store(store)).writing():
            opened.execute("DELETE FROM cells WHERE key LIKE 'once/%'")
        opened.disconnect()
        assert not command("doctor", "--db", store, "--json", status=1)["ok"]
        assert command("doctor", "--db", store, "--rebuild", "--json")["repaired"]
        with Ledger(location, clock=clock) as ledger:
            assert ledger.resume("shop").authorize("refund", {"order": 1, "amount": 5}).code == "over_limit"
