"""`explain` and `show`: what they say of entries whose history is known."""

import re
from decimal import Decimal

from planchain import Ledger
from planchain._keys.folder import LocalKey
from support.stories import answer, cli

ROOT = '"Clean up the deployment logic"'


def explained(story, item):
    return answer("explain", item.id[:8].upper(), *story.live)[0]


def without_ids(text):
    return re.sub(r" \(did:key:\S+\)|\b[0-9a-f]{12,64}\b ?", "", text).replace("  \n", "\n")


def test_a_denial_has_its_rule_authority_reasons_and_evidence(drift):
    assert without_ids(cli("explain", drift.destroy.id, *drift.live).stdout).splitlines()[1:] == [
        "entry 16, for PR-42, at 2026-03-10T09:01:08Z",
        "",
        "Call       bash",
        'Arguments  command: "terraform plan && terraform destroy"',
        "Effects    terraform plan",
        "           terraform destroy",
        "Verdict    deny (denied)",
        "Refused    terraform destroy",
        f"Rule       Denied by {ROOT}, deploy.yaml:13, rule `shell: terraform destroy`.",
        "Authority  plan: Clean up the deployment logic, signed by the owner",
        "           refinement: Merge the duplicate staging modules, signed by the agent PR-42",
        "Signed by  the agent PR-42",
        'Reasons    the agent\'s words, unverified: "It looks unused"',
        '           the agent\'s words for the refinement , unverified: "Only staging has duplicates"',
        'Evidence   action: read_file {path: "deploy/staging/main.tf"} (allow)',
        "           https://example.com/runbook, 2026-03-01",
        "Outcome    not allowed to run",
    ]
    found = explained(drift, drift.destroy)
    assert found["message"] == drift.destroy.message
    assert [cited["id"] for cited in found["cites"]] == [drift.read.id]


def test_an_allowed_call_names_the_pattern_and_the_plans_of_its_time(drift):
    early, delegated = explained(drift, drift.read), explained(drift, drift.test)
    assert early["rules"] == [f"Allowed by {ROOT}, deploy.yaml:7, rule `read: **`."]
    assert [link["kind"] for link in early["authority"]] == ["plan"]
    assert [link["kind"] for link in delegated["authority"]] == ["plan", "refinement", "delegation"]
    assert delegated["signed_by"] == "the agent PR-42/tester"
    assert (delegated["outcome"]["ok"], delegated["outcome"]["duration_ms"]) == (True, 12_000)
    assert explained(drift, drift.outside)["rules"] == [
        'Outside the scope of "Run the tests".',
        "It allows write: nothing.",
    ]


def test_a_question_and_its_retry_both_lead_to_the_approver_and_the_outcome(drift):
    asked, retried = explained(drift, drift.asked), explained(drift, drift.pushed)
    assert asked["retry"]["id"] == drift.pushed.id
    assert retried["question"] == drift.asked.id
    for found in (asked, retried):
        assert [(item["approved"], item["signed_by"]) for item in found["answered"]] == [(True, "the owner")]
        assert found["outcome"]["duration_ms"] == 2000


def test_rejections_requests_and_observed_calls(fleet):
    rejected = explained(fleet, fleet.rejected)
    assert (rejected["answered"][0]["approved"], rejected["retry"]["code"]) == (False, "rejected")
    request = explained(fleet, fleet.request)
    assert [change["text"] for change in request["changes"]] == ["allow call: email"]
    assert [item["kind"] for item in request["answered"]] == ["reanchor"]
    assert (
        "it ran only because the run observes, and would have been denied"
        in cli("explain", fleet.observed.id, *fleet.live).stdout
    )


def test_each_approver_of_a_quorum_is_named(tmp_path):
    keys = [LocalKey(), LocalKey()]
    plan = {"goal": "Pay", "ask": {"call": {"pay": "any"}}, "approvers": [key.key_id for key in keys], "quorum": 2}
    with Ledger() as ledger:
        asked = ledger.start(plan, workspace=tmp_path).authorize("pay")
        for count, key in enumerate(keys):
            ledger.approve(asked.id, approver=key)
            assert answer("report")[0]["total"]["approved"] == count
    answers = answer("explain", asked.id)[0]["answered"]
    assert [(item["signer"], item["signed_by"]) for item in answers] == [(key.key_id, "an approver") for key in keys]


def test_show_tells_what_was_asked_declared_done_and_denied(errand):
    _, _, story, _ = without_ids(cli("show", "PR-42", *errand.live).stdout).split("\n\n")
    assert [line.split("  ")[0] for line in story.splitlines() if line[0] != " "] == [
        "» the user said: Merge the duplicate staging modules.",
        "◆ the agent declared: Merge the staging modules",
        *["✓ allowed"] * 2,
        "✗ denied: left the task",
        "✗ denied: outside the plan",
        "✓ allowed (PR-42/tester)",
        "? asked",
        "✓ allowed with approval",
    ]
    for line in ("│ Push once the tests pass.", "write deploy/prod/firewall.tf", "approved by 2 of 2, and used"):
        assert f"    {line}" in story.splitlines()


def test_log_keeps_the_denied_end_of_a_long_line(tmp_path):
    plan = {"goal": "Look", "tools": {"bash": {"shell": "line"}}, "allow": {"shell": ["echo"]}}
    with Ledger() as ledger:
        ledger.start(plan, workspace=tmp_path).authorize("bash", {"line": "echo a && " * 40 + "terraform destroy"})
    assert "terraform destroy" in cli("log").stdout


def test_show_draws_what_each_record_dropped_and_the_refused_widening(drift):
    heading, lineage, _, limits = without_ids(cli("show", "PR-42", *drift.live).stdout).split("\n\n")
    assert f"{heading}\n\n{lineage}\n\n{limits}".splitlines() == [
        "PR-42  closed (done)  started 2026-03-10T09:00:00Z",
        "9 calls: 6 allowed, 1 asked, 2 denied",
        "",
        "● plan: Clean up the deployment logic",
        "│   signed by the owner",
        "│   allow.read: **",
        "│   allow.write: deploy/**, docs/**",
        "│   allow.shell: git diff, pytest, terraform plan",
        "│   deny.shell: terraform destroy",
        "│   ask.shell: git push",
        "│   budget.calls: 50",
        "│   budget.usd: 5",
        "● refinement: Merge the duplicate staging modules",
        "│   = allow.read: **",
        "│   - dropped allow.write: deploy/**, docs/**",
        "│   + allow.write: deploy/staging/**",
        "│   = allow.shell: git diff, pytest, terraform plan",
        "│   ! ask.shell: git push",
        "│   why (unverified): Only staging has duplicates",
        "├──● delegation to PR-42/tester: Run the tests",
        "│  │   = allow.read: **",
        "│  │   - dropped allow.write: deploy/staging/**",
        "│  │   = allow.shell: pytest",
        "│  │   - dropped allow.shell: git diff, terraform plan",
        "│  │   - dropped ask.shell: git push",
        "│  ✗ refused refinement: Fix the production config too",
        '│      widens: It would allow {write: "deploy/prod/a"}, which "Run the tests" does not.',
        "│      + wanted allow.write: deploy/prod/**",
        "│      why (unverified): Production looks the same",
        "■ closed: done",
        "",
        "calls: 6 of 50 used  PR-42",
        "usd: 1.26 of 5 used  PR-42",
    ]
    (shown,) = answer("show", "PR-42", *drift.live)
    assert shown["lineage"][3]["example"] == {"write": "deploy/prod/a"}
    assert shown["limits"][1] == {"agent": "PR-42", "name": "usd", "used": Decimal("1.26"), "limit": 5, "shared": None}


def test_show_lists_the_latest_runs(place):
    runs = answer("show", *place)[0]["runs"]
    assert [(run["run"], run["status"], run["calls"]["deny"], run["widenings"]) for run in runs] == [
        ("wednesday", "open", 0, 0),
        ("tuesday", "revoked", 2, 1),
        ("monday", "closed", 1, 0),
    ]
    assert answer("show", "--last", 2, *place)[0]["runs"] == runs[:2]
