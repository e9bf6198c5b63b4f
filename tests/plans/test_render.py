"""Loading what is rendered gives the same plan."""

import re

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from planchain import PlanError
from planchain._plans import load_root, render
from planchain._plans.document import parse_document
from planchain._plans.render import render_contract, yaml_flow, yaml_lines
from planchain._plans.tools import shipped, shipped_names
from support.plans import EXAMPLES, NOW, TEMPLATES, said, write

TRICKY = st.sampled_from(["any", "ANY", "inherit", "true", "null", "~", "1.0", "007", "a, b", "a: b", "#a", "<<", "!a"])
TRICKY |= st.sampled_from(["$a", "^a", "> 5", "a\u2013b"])
TEXT = TRICKY | st.text("a é'\"\\*{},!~./#&;\n\t\x85\u2028🚀", max_size=6)
LITERAL = TEXT | st.booleans() | st.integers() | st.decimals(-1000, 1000, places=20)
CONSTRAINT = st.recursive(
    LITERAL | st.none() | st.builds(dict, equals=LITERAL) | st.builds(dict, min=st.integers(), optional=st.booleans()),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["not", "each", "any_of"]), inner, max_size=2)
        | st.builds(dict, fields=st.dictionaries(TEXT, inner, max_size=2), optional=st.booleans())
    ),
    max_leaves=4,
)
PATTERNS = st.one_of(
    st.builds(dict, read=st.builds("{}{}".format, st.sampled_from(["", "./", "!", "!./"]), TEXT)),
    st.builds(dict, shell=TEXT | TEXT.map("'{}'".format) | st.builds(dict, exact=TEXT)),
    st.builds(dict, fetch=TEXT.map("a.example/{}".format)),
    st.builds(dict, call=st.dictionaries(TEXT, st.dictionaries(TEXT, CONSTRAINT, max_size=2), max_size=2)),
)


def render_yaml(scope):
    return "\n".join(yaml_lines(render(scope)))


@settings(max_examples=500, suppress_health_check=[HealthCheck.filter_too_much])
@given(PATTERNS)
def test_rules_survive_rendering(patterns):
    try:
        scope = load_root({"goal": "g", "deny": patterns}, NOW, use="claude-code").scope
    except PlanError:
        assume(False)
    # A program with a space in its name is rendered in quotes, which loading refuses as a likely slip.
    assume(not any(rule.kind == "shell" and re.search(r"\s", rule.words[0]) for rule in scope.deny))
    for data in (render(scope), parse_document(render_yaml(scope)).data()):
        assert said(load_root(data, NOW, use="claude-code").scope.deny) == said(scope.deny)


@given(st.text() | TEXT)
def test_any_text_is_one_line_of_yaml_that_reads_back(text):
    written = yaml_flow({text: [text]})
    assert written.isprintable()
    assert parse_document(written).data() == {text: [text]}


@pytest.mark.parametrize("path", EXAMPLES + TEMPLATES, ids=str)
def test_real_plans_survive_rendering(path, tmp_path):
    plan = load_root(path, NOW + 7)
    contracts = [name for name in shipped_names() if shipped(name).keys() <= plan.contracts.keys()]
    use = f"use: {yaml_flow(contracts)}\n"
    scope, again = plan.scope, load_root(write(tmp_path, use + render_yaml(plan.scope)), 0, own=plan.contracts).scope
    assert render(again) == render(scope)
    assert (again.expires, again.budget, again.delegate) == (scope.expires, scope.budget, scope.delegate)
    for section in ("allow", "ask", "deny"):
        assert said(getattr(again, section)) == said(getattr(scope, section))
    for name, step in (scope.steps or {}).items():
        assert said(again.steps[name].rules) == said(step.rules)
        assert again.steps[name].model_dump(exclude={"rules", "line"}) == step.model_dump(exclude={"rules", "line"})
    tools = {tool: render_contract(contract) for tool, contract in plan.contracts.items()}
    assert load_root({"goal": "g", "tools": tools}, NOW).contracts == plan.contracts
