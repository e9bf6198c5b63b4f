"""Granting is strict and restricting is loose, for every effect and every name that leads to it."""

import pytest

from planchain_schemas.details import Facts
from planchain_schemas.effects import Fault, PathEffect, Reading
from planchain_schemas.scope import Argument, Contract, PathRule, Step, StepRef
from planchain_verifier.rules import hide
from support.forge import rule, scope
from support.invalid import invalid

CONTRACTS = {"cat": Contract(arguments=(Argument(name="flags", role="read"), Argument(name="path", role="read")))}
ALL, DOCS = PathRule(kind="read", glob="/**"), PathRule(kind="read", glob="docs/**")
SHIP = Step(rules=(rule("ship"),), after=(StepRef(name="docs"),))


def reads(path, **fields):
    return PathEffect(kind="read", path=f"/work/{path}", **fields)


def reading(**fields):
    return Reading(salt=bytes(16), **fields).to_bytes()


def cat(agent, *effects, facts=None, **fields):
    return agent.act("cat", {"path": "x"}, reading=reading(effects=effects, **fields), facts=facts)


@pytest.fixture
def start(forge):
    return lambda plan, **fields: forge.start("a", plan, contracts=CONTRACTS, **fields)


@pytest.mark.parametrize("plan", [scope(DOCS), scope(ask=(DOCS,)), scope(otherwise=(DOCS,))])
def test_a_loose_match_puts_nothing_in_scope(start, plan):
    assert cat(start(plan), reads("DOCS/a")).stamp.code == "out_of_scope"


@pytest.mark.parametrize(
    ("plan", "protected", "code"),
    [
        (scope(ALL, deny=(DOCS,)), (), "denied"),
        (scope(ALL), (DOCS,), "denied"),
        (scope(ALL, ask=(DOCS,)), (), "needs_approval"),
        (scope(ALL, steps={"docs": Step(rules=(DOCS,), max_calls=0)}), (), "over_limit"),
    ],
)
def test_a_loose_match_restricts_wherever_it_stands_among_the_effects(start, plan, protected, code):
    agent = start(plan, protected=protected)
    assert cat(agent, reads("a"), reads("DOCS/a"), reads("b")).stamp.code == code


def test_a_loose_match_does_not_complete_a_step(start):
    agent = start(scope(ALL, "ship", steps={"docs": Step(rules=(DOCS,)), "ship": SHIP}))
    for path, code in [("DOCS/a", "out_of_order"), ("docs/a", "ok")]:
        agent.finish(cat(agent, reads(path)))
        assert agent.act("ship").stamp.code == code


def test_an_approved_line_that_cannot_be_read_completes_no_step_and_counts_in_full(start):
    steps = {"docs": Step(rules=(DOCS,), max_calls=2), "ship": SHIP}
    agent = start(scope(ALL, "ship", steps=steps), ask_unreadable=True)

    def line():
        fault = Fault(code="unreadable", message="It holds a loop", in_shell=True)
        return cat(agent, reads("docs/a"), reads("docs/b"), fault=fault)

    agent.approve(line())
    agent.finish(line())
    assert [agent.act("ship").stamp.code, cat(agent, reads("docs/c")).stamp.code] == ["out_of_order", "over_limit"]


def test_a_folders_contents_count_under_each_name_of_the_folder(start):
    agent = start(scope(ALL, deny=(PathRule(kind="read", glob="second/keys"),)))
    folder = reads("real", written=("/work/first", "/work/second"), beneath="/work/real")
    assert cat(agent, folder, facts=Facts(beneath={"/work/real": ("a", "keys")})).stamp.code == "denied"


@pytest.mark.parametrize("facts", [None, Facts(directory="/work"), Facts(beneath={"/work/other": ()})])
def test_a_folder_whose_contents_are_not_listed_is_not_taken_for_empty(start, facts):
    with invalid("missing_detail", cause="do not list"):
        cat(start(scope(ALL)), reads("docs", beneath="/work/docs"), facts=facts)


def test_a_folder_and_each_name_beneath_it_is_a_use_of_a_step(start):
    agent = start(scope(ALL, steps={"docs": Step(rules=(DOCS,), max_calls=5)}))
    facts = Facts(beneath={"/work/docs": ("a", "b")})
    codes = [cat(agent, reads("docs", beneath="/work/docs"), facts=facts).stamp.code for _ in range(2)]
    assert codes == ["ok", "over_limit"]


def test_every_path_among_a_calls_arguments_is_kept_from_what_is_protected(start):
    agent = start(scope(rule("copy", a={"path": "**"}, b={"path": "**"})), protected=(DOCS,))
    paths = {"a": reads("a"), "docs/b": reads("docs/b")}
    assert agent.act("copy", {"a": "a", "b": "docs/b"}, reading=reading(paths=paths)).stamp.code == "denied"


def test_the_paths_and_urls_of_every_rule_are_read(forge, start):
    allow = rule("copy", a={"path": "**"}), rule("copy", b={"path": "**"})
    start(scope(*allow, deny=(rule("copy", c={"url": "https://a.example/**"}),)))
    view = forge.states["a"].lineage("a").tool("copy")
    assert view.texts_to_read({"a": "one", "b": "two", "c": "three"}) == {"path": ["one", "two"], "url": ["three"]}


def test_a_long_argument_that_gives_effects_is_not_hidden(forge, start):
    start(scope(ALL))
    args = dict.fromkeys(("flags", "path", "other"), "x" * 2000)
    stored = hide(forge.states["a"].lineage("a"), "cat", args)
    assert [name for name in args if stored[name] != args[name]] == ["other"]


def test_a_step_that_names_a_tool_with_a_contract_counts_its_calls(start):
    agent = start(scope(ALL, steps={"cats": Step(rules=(rule("cat"),), max_calls=1)}))
    assert [cat(agent, reads("a")).stamp.code for _ in range(2)] == ["ok", "over_limit"]
