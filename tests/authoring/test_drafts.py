"""Drafts from tool schemas, and from what runs did."""

import json
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from planchain import Ledger, Refused
from planchain._plans import load_root, render
from support.plans import NOW, planchain_cli, write

TOOLS = {"bash": {"shell": "command"}, "edit": {"write": "path"}, "get": {"fetch": "url"}, "log_in": {"secret": "pin"}}
OBSERVING = {"goal": "Learn", "mode": "observe", "tools": TOOLS}
BREAKOUT = "x\nallow: {call: '*'}\r\x85\u2028otherwise: ask # \x1b[2J"
PARAMETERS = {
    "type": "object",
    "properties": {
        "amount": {"type": "number", "minimum": 0, "maximum": 99.5, "description": BREAKOUT},
        "speed": {"anyOf": [{"$ref": "#/$defs/Speed"}, {"type": "null"}]},
        "path": {"type": "string"},
    },
    "required": ["amount", "speed"],
    "$defs": {"Speed": {"enum": ["fast", "any"]}},
}


@pytest.fixture
def ledger():
    with Ledger(durability="process") as ledger:
        yield ledger


def learned(ledger, folder, calls, plan=OBSERVING, options=()):
    """The draft's text, and a run under it."""
    run = ledger.start(plan, workspace=folder)
    for call in calls:
        assert run.authorize(*call)
    draft = planchain_cli("learn", run.id, *options).stdout
    return draft, ledger.start(write(folder, draft), workspace=folder)


def bash(*commands):
    return [("bash", {"command": command}) for command in commands]


@pytest.mark.parametrize(
    "shape",
    [
        lambda tools: {"result": {"tools": [{**tool, "inputSchema": PARAMETERS} for tool in tools]}},
        lambda tools: [{"type": "function", "function": {**tool, "parameters": PARAMETERS}} for tool in tools],
        lambda tools: {"tools": [{"type": "function", **tool, "parameters": PARAMETERS} for tool in tools]},
        lambda tools: [{**tool, "input_schema": PARAMETERS} for tool in tools],
    ],
    ids=["mcp", "openai-chat", "openai-responses", "anthropic"],
)
def test_a_draft_from_tools(tmp_path, shape):
    tools = [{"name": name, "description": BREAKOUT} for name in ("getOrder", "get_and_delete", "*", BREAKOUT)]
    tools += [{"name": "peek", "annotations": {"readOnlyHint": True}}]
    schemas, plan = write(tmp_path, json.dumps(shape(tools)), "tools.json"), tmp_path / "plan.yaml"
    assert planchain_cli("init", plan, "--from-tools", schemas).exit_code == 0
    draft = render(load_root(plan, NOW).scope)
    speed = {"any_of": ["fast", {"equals": "any"}], "optional": True}
    arguments = {"amount": {"min": 0, "max": 99.5}, "speed": speed, "path": {"path": "**", "optional": True}}
    assert draft["allow"] == {"call": {"getOrder": arguments, "peek": arguments}}
    assert list(draft["ask"]["call"])[:2] == ["get_and_delete", r"\*"]
    assert draft.keys() == {"goal", "expires", "delegate", "allow", "ask"}
    assert all(line.isprintable() for line in plan.read_text().split("\n"))


@pytest.mark.parametrize("content", ["[]", "7", '[{"type": "web_search"}]', '[{"name": "a"}, {"name": "a"}]', "{"])
def test_bad_tool_schemas_write_nothing(tmp_path, content):
    result = planchain_cli("init", tmp_path / "plan.yaml", "--from-tools", write(tmp_path, content, "tools.json"))
    assert (result.exit_code, (tmp_path / "plan.yaml").exists()) == (2, False)


@pytest.mark.parametrize("suite", ["banking", "slack", "travel", "workspace"])
def test_drafts_for_agentdojo(shared, ledger, tmp_path, suite):
    source = shared / "data" / "agentdojo" / f"{suite}.json"
    tasks = json.loads(source.read_text())["user_tasks"]
    calls = [(call["function"], call["args"]) for task in tasks for call in task["calls"]]
    from_tools = ledger.start(write(tmp_path, planchain_cli("init", "-", "--from-tools", source).stdout))
    assert {from_tools.check(*call).verdict for call in calls} == {"allow", "ask"}
    _, run = learned(ledger, tmp_path, calls)
    assert [call for call in calls if not run.check(*call)] == []


def test_a_draft_allows_what_was_seen_and_calls_like_it(ledger, tmp_path):
    seen = [
        *bash("terraform plan -out deploy/plan", "terraform -chdir=x validate", "git -C src status", "helm --version"),
        *bash("docker compose -f a.yml up", "CI=1 pytest -q", 'git commit -m "$WHY"', "cat docs/a.md > /tmp/out"),
        *bash("kubectl -n prod $WHAT"),
        *(("edit", {"path": path}) for path in ("src/a/b.py", "src/c.py", "README.md", "{a,b}*", ".git/config")),
        ("get", {"url": "https://docs.example/guide/a?q=1"}),
        ("pay", {"amount": 5, "to": ["a"], "note": "for the late order of May"}),
        ("pay", {"amount": 20.5, "to": ["b", "*"]}),
        ("log_in", {"pin": "1234"}),
    ]
    draft, run = learned(ledger, tmp_path, seen, options=["--similar"])
    assert [call for call in seen if not run.check(*call)] == bash("kubectl -n prod $WHAT")
    assert "#   kubectl -n prod $WHAT" in draft
    alike = [
        *bash("terraform plan", "cat docs/b.md"),
        ("edit", {"path": "src/new/d.py"}),
        ("get", {"url": "https://docs.example/guide/b"}),
        ("pay", {"amount": 5, "to": ["b", "a"]}),
    ]
    assert [call for call in alike if not run.check(*call)] == []
    others = [
        *bash("terraform destroy", "terraform -chdir=x destroy", "git -C src push", "helm --version uninstall"),
        *bash("docker compose -f a.yml down", "git push", "cat docs/a.md > /tmp/other", "kubectl -n prod delete"),
        *(("edit", {"path": path}) for path in ("setup.py", "a", ".git/hooks/pre-commit")),
        ("get", {"url": "https://docs.example/admin"}),
        *(("pay", args) for args in ({"amount": 21, "to": ["a"]}, {"amount": 5, "to": ["c"]}, {"to": ["a"]})),
    ]
    assert [call for call in others if run.check(*call).code != "out_of_scope"] == []


@pytest.mark.parametrize(
    ("seen", "other"),
    [
        (bash("npm run test.unit"), bash("npm run deploy")),
        (bash("uv run python a.py", "uv run --with x a.py"), bash("uv run python -c 1", "uv run --with x b.py")),
        (bash("ssh prod 'uptime -p'", "psql shop -c 'select 1'"), bash("ssh prod reboot", "psql shop -c 'drop x'")),
        (bash("docker exec web ./a.sh", "gh api /user"), bash("docker exec web rm x", "gh api -X DELETE /x")),
        (bash("terraform destroy -help", "git push --dry-run"), bash("terraform destroy", "git push --force")),
        ([("sh", {"command": "terraform plan -out a -no-color"})], [("sh", {"command": "terraform destroy"})]),
        ([("db", {"query": "SELECT a FROM b WHERE c"})], [("db", {"query": "DROP TABLE b"})]),
        ([("post", {"to": "https://a.example/" + "a" * 100})], [("post", {"to": "https://b.example/"})]),
    ],
)
def test_neither_a_draft_nor_a_grant_opens_other_code(ledger, tmp_path, seen, other):
    granted = ledger.start({"goal": "g", "tools": TOOLS}, workspace=tmp_path)
    for call in seen:
        ledger.grant(granted.authorize(*call).id, similar=True)
    for run in (granted, learned(ledger, tmp_path, seen, options=["--similar"])[1]):
        assert [call for call in seen if not run.check(*call)] == []
        assert [call for call in other if run.check(*call)] == []


def test_code_too_long_to_quote_is_left_out(ledger, tmp_path):
    call = ("sh", {"command": "echo a; " * 200})
    draft, run = learned(ledger, tmp_path, [call])
    assert "only a much wider pattern" in draft
    with pytest.raises(Refused, match="Not granted"):
        ledger.grant(run.authorize(*call).id)
    assert not run.check("sh", {"command": "rm x"})


def test_an_agent_does_not_choose_how_wide_a_grant_is(ledger):
    run = ledger.start({"goal": "g", "otherwise": "ask"})
    run.refine({"allow": {"call": {"pay": {"to": "any", "amount": "any", "user_id": "any"}}}})
    ledger.grant(run.authorize("pay", args := {"to": "a", "amount": 5, "user_id": 70}).id, similar=True)
    assert run.check("pay", args)
    for change in ({"to": "b"}, {"amount": 6}, {"user_id": 69}):
        assert run.check("pay", args | change).verdict == "ask"


def test_a_draft_loses_no_runs_restrictions(ledger):
    ledger.start(OBSERVING, id="one").authorize("look")
    ledger.start(OBSERVING | {"deny": {"call": "wipe"}}, id="two").authorize("wipe")
    refused, result = planchain_cli("learn", "one", "two"), planchain_cli("learn", "two", "one")
    assert (refused.exit_code, refused.stdout, "lose the deny of two" in refused.stderr) == (2, "", True)
    assert "#   wipe" in result.stdout and "look:" in result.stdout


def test_a_draft_keeps_ids_and_recipients_as_they_were(ledger, tmp_path):
    def calls(number):
        return [
            ("refund", {"order": number}),
            ("pay", {"to": f"GB29 NWBK 6016 1331 9268 {number}"}),
            ("get", {"url": f"https://shop.example/orders/{number}"}),
            *bash(f"gh issue close {number}"),
        ]

    seen = [call for number in range(7000, 7100, 2) for call in calls(number)]
    _, run = learned(ledger, tmp_path, seen)
    assert all(run.check(*call) for call in seen)
    assert [call for call in calls(7001) if run.check(*call)] == []


def test_a_draft_of_many_long_values_still_loads(ledger, tmp_path):
    draft, run = learned(ledger, tmp_path, seen := [("mail", {"body": f"{n:01000}"}) for n in range(80)])
    assert (bool(run.check(*seen[0])), bool(run.check(*seen[-1])), "Left out" in draft) == (True, False, True)


@pytest.mark.parametrize(
    ("tool", "section"),
    [
        *(({"name": name}, "allow") for name in ("GET_ORDER", "getHTTPStatus", "list-files")),
        *(
            ({"name": name}, "ask")
            for name in ("DROP_view", "get_DELETE", "löschen_list", "删除_list", "find_then_kill")
        ),
        ({"name": "get_a", "annotations": {"destructiveHint": True}}, "ask"),
        ({"name": "peek", "annotations": {"readOnlyHint": True}, "inputSchema": {"properties": {"url": {}}}}, "ask"),
        *(({"name": "get", "inputSchema": {"properties": {name: {}}}}, "ask") for name in ("pageURL", "shell_command")),
    ],
)
def test_only_tools_that_look_are_allowed_unasked(tmp_path, tool, section):
    draft = planchain_cli("init", "-", "--from-tools", write(tmp_path, json.dumps([tool]), "tools.json")).stdout
    assert render(load_root(write(tmp_path, draft), NOW).scope)[section]["call"]


def test_a_draft_keeps_the_owners_restrictions(ledger, tmp_path):
    limits = {"deny": {"shell": ["terraform destroy"]}, "ask": {"shell": ["git push"]}, "budget": {"calls": 9}}
    plan = {"goal": "g", "mode": "observe", "use": "codex", "tools": TOOLS, "expires": "90m", **limits}
    draft, run = learned(ledger, tmp_path, calls := bash("terraform destroy", "git push", "$X"), plan)
    assert [run.check(*call).code for call in calls] == ["denied", "needs_approval", "unreadable"]
    assert "#   terraform destroy" in draft
    assert "use:\n  - codex\n" in draft
    root = run._lineage().root
    assert (root.contracts, root.scope.lifetime) == (load_root(plan, NOW).contracts, 5_400_000)
    assert limits.items() <= render(root.scope).items()


def test_only_allowed_calls_of_the_named_agents_count(ledger, tmp_path):
    plan = {"goal": "g", "tools": TOOLS, "allow": {"write": "**", "call": "a*"}}
    for name in ("one", "two"):
        (tmp_path / name).mkdir()
        run = ledger.start(plan, id=name, workspace=tmp_path / name)
        run.authorize("refused")
        run.authorize(f"a_{name}")
        run.delegate("helper").authorize("edit", {"path": f"{name}/a"})
    assert planchain_cli("learn", "one", "two/helper", "-o", tmp_path / "plan.yaml").exit_code == 0
    allow = render(load_root(tmp_path / "plan.yaml", NOW).scope)["allow"]
    assert allow == {"write": ["one/**", "two/**"], "call": {"a_one": {}}}
    assert planchain_cli("learn", "three").exit_code != 0


TEXT = st.sampled_from([BREAKOUT, "any", "inherit", "*", "007", "!a"]) | st.text("ab /.*{},!'\"#:\n\\é", max_size=8)
NAME = TEXT.filter(lambda name: name != "*")
VALUE = st.recursive(
    TEXT | st.integers() | st.booleans() | st.none() | st.floats(-1e9, 1e9),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAME, inner, max_size=2),
    max_leaves=5,
)
CALL = st.one_of(
    st.tuples(st.sampled_from(["a", "b*", BREAKOUT]), st.dictionaries(st.just("x") | NAME, VALUE, max_size=3)),
    TEXT.map(lambda text: ("edit", {"path": text})),
    TEXT.map(lambda text: ("get", {"url": f"https://a.example/{text}"})),
    st.lists(TEXT, max_size=3).map(lambda words: ("bash", {"command": shlex.join(["tool", *words])})),
)


@settings(max_examples=60)
@given(st.lists(CALL, min_size=1, max_size=12))
def test_a_draft_allows_every_call_that_could_be_read(tmp_path_factory, calls):
    folder = tmp_path_factory.mktemp("workspace")
    with Ledger(durability="process") as ledger:
        observer = ledger.start(OBSERVING, workspace=folder)
        readable = [call for call in calls if observer.check(*call).observed == "out_of_scope"]
        draft, run = learned(ledger, folder, readable)
        assert [call for call in readable if not run.check(*call)] == []
        assert run.check("other").code == "out_of_scope"
    assert all(line.isprintable() for line in draft.split("\n"))
