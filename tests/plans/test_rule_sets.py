"""Shipped sets of rules: named in `use`, signed as the plan's own, and copied into the file on request."""

import pytest

from planchain import Ledger, PlanError
from planchain._authoring.compare import compare_roots
from planchain._authoring.drafting import read_template
from planchain._authoring.expanding import expand_file, expanded
from planchain._authoring.lint import lint_plan
from planchain._plans import PlanText, load_root
from planchain._plans.rule_sets import rule_set_names

PLAN = "goal: Work\nuse:\n  - claude-code\n  - Git   # mine\nallow: {read: '**'}\n"


def loaded(text):
    return load_root(PlanText(text, "plan.yaml"), 0)


def test_a_question_gives_the_rule_and_the_line_that_names_its_set(tmp_path):
    (work := tmp_path / "work").mkdir()
    (plan := work / "plan.yaml").write_text(PLAN)
    with Ledger(tmp_path / "ledger", durability="process") as ledger:
        run = ledger.start(plan, workspace=work)
        assert run.check("Bash", {"command": "git status"})
        assert "plan.yaml:4, rule `shell: git push`" in run.check("Bash", {"command": "git push"}).message
        run.refine({"use": ["claude-code", "git", "publishing"], "allow": {"read": "src/**"}})
        assert run.check("Bash", {"command": "git status"})
        assert "git push" in run.check("Bash", {"command": "git push"}).message


def test_dropping_a_set_is_a_widening_that_names_its_rules():
    changes = compare_roots(loaded(PLAN), loaded(PLAN.replace("  - Git   # mine\n", "")), "/w")
    assert "git push no longer holds in full" in [change.text for change in changes if change.loosens]


def test_to_deny_what_a_set_allows_is_no_mistake():
    text = "goal: Work\nuse: [claude-code, github]\ndeny: {shell: gh}\n"
    assert lint_plan(PlanText(text, "plan.yaml"), "/w", 0) == []
    assert "never_applies" in {it.code for it in lint_plan(PlanText(expanded(text, "a", []), "a"), "/w", 0)}


@pytest.mark.parametrize("use", ["[claude-code, git]", "[git, claude-code, GIT]", "git", "\n  - git", "[git]"])
def test_a_copied_set_means_the_same_however_it_was_named(use):
    old = f"goal: Work\ntools: {{sh: {{shell: line}}}}\nuse: {use}\n# kept\nallow:\n  shell:\n    - ls\n"
    new = expanded(old, "plan.yaml", ["git"])
    assert "git push" in new
    assert "# kept" in new
    assert expanded(new, "plan.yaml", []) == new
    assert not compare_roots(loaded(old), loaded(new), "/w")


def test_every_set_can_be_copied_into_the_coding_plan_as_an_editor_saved_it(tmp_path):
    old = read_template("coding", ("docker", "terraform", "kubernetes", "sandbox"))
    assert all(f"  - {name} " in old for name in rule_set_names())
    (plan := tmp_path / "plan.yaml").write_bytes(old.replace("\n", "\r\n").encode("utf-8-sig"))
    assert "+    - git push" in expand_file(plan, [])
    assert plan.read_bytes().count(b"\n") == plan.read_bytes().count(b"\r\n")
    assert lint_plan(plan, str(tmp_path), 0) == []
    assert not compare_roots(loaded(old), load_root(plan, 0), str(tmp_path))


def test_a_set_is_not_copied_where_it_is_not_used_or_would_land_in_two_lists():
    with pytest.raises(PlanError, match="uses no set of rules named `docker`"):
        expanded(PLAN, "plan.yaml", ["docker"])
    with pytest.raises(PlanError, match="share an anchor"):
        expanded(PLAN + "ask: {shell: &both [ssh]}\ndeny: {shell: *both}\n", "plan.yaml", ["git"])
    with pytest.raises(PlanError, match="did you mean `github`"):
        loaded(PLAN.replace("Git", "githb"))
