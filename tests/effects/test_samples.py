"""A search leaves a small sample of its names in the log, and is judged as if it had left them all."""

import random

import pytest

from planchain import Ledger
from planchain._effects import samples
from planchain._effects.attempts import observe
from planchain._writer.drafts import draft_action
from planchain_schemas.details import Detail
from planchain_schemas.stamps import Stamp
from planchain_verifier.rules import plan_objections, steps_used
from support.effects import make_files
from support.ledgers import audited
from support.servers import ThreadServer

PLAN = {
    "goal": "Search",
    "tools": {"bash": {"shell": "command"}},
    "allow": {"read": "**", "shell": ["grep", "rg"]},
    "deny": {"read": ["**/.env", "vendor/**"]},
}
MANY = {f"{folder}/m{n % 7}/module_{n}.py": "" for folder in ("src", "vendor") for n in range(400)}
PATTERNS = [
    *(
        "**",
        "**/*",
        "*",
        "{src}",
        "src/**",
        "src/*",
        "SRC/m1/**",
        "src/m?/**",
        "src2/**",
        "**/m2/**",
        "**/*.py",
        "**/.env",
    ),
    *(
        "**/.env.*",
        "**/*.{pem,key}",
        "**/module_1*",
        "**/É*",
        "**/k.txt",
        "alias/m3/**",
        "**/workspace/**",
        "src/**.txt",
    ),
    *("/**/src/m4/module_4.py", "../**", "/elsewhere/**", "trees/**", "{src,docs}/{m1,m5}/*", "**/src/**/?.key"),
]


def logged(run, decision):
    row = run._backend.find(decision.id)
    return row, Detail.from_bytes(row.detail).facts


def test_a_sample_meets_every_objection_and_step_that_all_the_names_would(start, workspace, monkeypatch):
    rare = [
        "src/m1/.ENV",
        "src/m2/.env.local",
        "src/m5/a.key",
        "src/é.txt",
        "src/\u212a.txt",
        "src2/a.pem",
        "docs/m5/x",
    ]
    tree = {f"trees/one/src/m{n % 3}/module_{n}.py": "" for n in range(60)} | {"trees/one/src/m1/.env": ""}
    links = {
        "trees/one/.git": "gitdir: ../../.git/worktrees/one",
        ".git/worktrees/one/gitdir": "../../../trees/one/.git",
    }
    (workspace / "alias").unlink()
    make_files(workspace, dict.fromkeys([*list(MANY)[:150], *rare], "") | tree | links | {"alias": "-> src"})
    draw, sampled = random.Random(0), 0

    def outcome(lineage, line, room):
        monkeypatch.setattr(samples, "_WHOLE_LISTINGS", room)
        attempt = observe(lineage, "bash", {"command": line}, None, lambda *_: False)
        objections = {(found.code, found.asks, id(found.rule)) for found in plan_objections(lineage, attempt)}
        return (objections, steps_used(lineage, attempt)), attempt.facts

    for _ in range(40):
        allow, ask, deny, step = ([*draw.sample(PATTERNS, draw.randint(1, 3))] for _ in range(4))
        deny += ["!" + draw.choice(PATTERNS)] * draw.randint(0, 1)
        plan = {"allow": {"read": allow, "shell": "rg"}, "ask": {"read": ask}, "deny": {"read": deny}}
        lineage = start(**plan, steps={"look": {"read": step}})._lineage()
        line = "rg x " + draw.choice([".", "src", "alias", "src alias", "-g '*.py' .", "trees/one"])
        (whole, all_facts), (short, facts) = outcome(lineage, line, 10**9), outcome(lineage, line, 0)
        assert short == whole, (plan, step, line)
        assert [sum(counts) for counts in facts.counts.values()] == [len(names) for names in all_facts.beneath.values()]
        sampled += sum(map(len, facts.beneath.values())) < 20
    assert sampled > 30


@pytest.mark.parametrize("served", [False, True])
def test_a_search_stores_little_passes_an_audit_and_can_be_erased(tmp_path, workspace, served, request):
    make_files(workspace, MANY)
    location = tmp_path / "ledger"
    if served:
        server = ThreadServer(location)
        request.addfinalizer(server.close)
        location = server.url
    with Ledger(location) as ledger:
        run = ledger.start(PLAN, workspace=workspace)
        lines = ["grep -r x src --exclude=.env", "grep -r x src", "rg x -g '*.py'"]
        decisions = [run.authorize("bash", {"command": line}) for line in lines]
        assert [decision.code for decision in decisions] == ["ok", "denied", "denied"]
        assert "src/.env" in decisions[1].message
        for row, facts in (logged(run, decision) for decision in decisions):
            assert len(row.detail) + len(row.reading) < 2500
            assert sum(*facts.counts.values()) > 400
        assert audited(ledger).entries
        ledger.erase(run.id)
        assert b"module_" not in b"".join(ledger._backend.export())
        assert audited(ledger).entries


def test_a_sample_taken_for_other_rules_is_refused(start, workspace):
    make_files(workspace, MANY)
    parent = start(allow=PLAN["allow"], delegate=1)
    child = parent.delegate("reader")
    attempt = observe(child._lineage(), "bash", {"command": "rg x src"})
    parent.refine({"goal": "Less", "deny": {"read": "**/module_77.py"}})
    late = draft_action(child._signer(), child._lineage(), attempt, {}, None)
    assert child._backend.submit(late).stamp.code == "superseded"
    assert child.authorize("bash", {"command": "rg x src"}).code == "denied"


def test_a_run_of_rules_version_1_keeps_the_facts_that_its_clients_know(start, workspace, monkeypatch):
    make_files(workspace, MANY)
    monkeypatch.setattr("planchain._api.starting.RULES_VERSION", 1)
    run = start(allow=PLAN["allow"], deny=PLAN["deny"])
    row, facts = logged(run, run.authorize("bash", {"command": "grep -r x src --exclude=.env"}))
    assert Stamp.from_bytes(row.stamp).code == "denied"
    assert (list(facts.beneath), facts.counts) == ([f"{workspace}/src"], None)


def test_each_name_that_a_sample_stands_for_is_a_use_of_a_step(start, workspace):
    make_files(workspace, MANY)
    run = start(allow=PLAN["allow"], steps={"look": {"read": "**/module_*.py", "max_calls": 799}})
    codes = [run.authorize("bash", {"command": f"rg x {folder}"}).code for folder in ("src", "vendor")]
    assert codes == ["ok", "over_limit"]
