"""A restriction that cannot bite is refused wherever a plan is loaded, and each refusal has a way out."""

import json
import os
import subprocess
import sys

import pytest

from planchain import Ledger, PlanError
from planchain._authoring.from_tools import draft_from_tools
from planchain._authoring.lint import lint_plan
from planchain._plans import load_root, render
from planchain._plans.slips import check_tools
from planchain._plans.spelling import Ranked, is_slip
from support.plans import NOW, planchain_cli, write

START = """\
goal: g
use: claude-code
allow:
  read: "**"
  shell: [git, terraform, pip]
  call:
    refund: {order: any, amount: {min: 0, max: 1000}, payee: {fields: {iban: any}, optional: true}}
    mail: any
    get_config: any
    log_in: {user: any, password: any}
    mcp__db__drop_table: any
"""
LINES = START.count("\n")

# Each is wrong on its last line.
MISTAKES = [
    ("ask: {call: {refund: {ammount: {min: 100}}}}", "did you mean `amount`?"),
    ("ask:\n  call:\n    refund:\n      order: 7\n      Amount: {min: 100}", "did you mean `amount`?"),
    ("deny: {call: {'*': {amuont: {min: 100}}}}", "did you mean `amount`?"),
    ("deny: {call: {refund: {payee: {fields: {ibna: X}}}}}", "did you mean `iban`?"),
    ("ask: {call: {mail: {subject: a}}}\ndeny: {call: {mail: {subjet: b}}}", "did you mean `subject`?"),
    ("deny: {call: refnd}", "`refnd: {}` under the root plan's `tools`"),
    ("deny: {call: getConfig}", "did you mean `get_config`?"),
    ("deny: {call: '{mail,refunds}'}", "did you mean `refund`?"),
    ("deny: {call: 'Refund*'}", "did you mean `refund*`?"),
    ("deny: {call: 'mcp__bd__*'}", "did you mean `mcp__db__*`?"),
    ("deny: {call: drop_table}", "did you mean `mcp__db__drop_table`?"),
    ("deny: {call: WebSerch}", "did you mean `WebSearch`?"),
    ("deny: {call: {amount: {min: 100}}}", "stands where a tool should"),
    ("deny: {call: {Read: {path: a}}}", "`Read` has no argument `path`"),
    ("deny: {call: {Agent: {isolaton: remote}}}", "did you mean `isolation`?"),
    ("deny: {shell: terrafrom destroy}", "did you mean `terraform`?"),
    ("deny: {shell: kubetcl delete}", "did you mean `kubectl`?"),
    ("deny: {shell: git psuh}", "did you mean `push`?"),
    ("deny: {shell: 'terraform {apply,destory}'}", "did you mean `destroy`?"),
    ("ask: {shell: git stash dorp}", "did you mean `drop`?"),
    ("deny: {shell: git push origin --froce}", "did you mean `--force`?"),
    ("deny: {shell: git reset -hard}", "did you mean `--hard`?"),
    ("deny: {shell: 'git push, git reset'}", "make a list"),
    ("deny: {shell: git push ...}", "further words are free"),
    ("deny: {call: {mail: {to: ann|bob}}}", "letter for letter"),
    ("deny: {call: {mail: {to: '!ann'}}}", "letter for letter"),
    ("deny: {call: git push}", "under `shell`"),
    ("deny: {call: '**/.env'}", "under `read`"),
    ("deny: {read: '**/*.{key, pem}'}", "space after a comma"),
    ("deny: {read: '**/*.(key|pem)'}", "{a,b}"),
    ("deny: {read: .env .env.local}", "make a list"),
    ("deny: {read: 'file:///etc/**'}", "path alone"),
    ("deny: {read: secrets/...}", "write `**`"),
    ("steps: {cap: {call: refunds, max_calls: 1}}", "did you mean `refund`?"),
    ("steps:\n  cap:\n    call: refund\n    max_total: {amout: 1}", "did you mean `amount`?"),
    ("steps: {cap: {call: refund, once_per: ordr}}", "did you mean `order`?"),
    ("deny:\n  shell:\n    - git push\n     - git reset", "YAML joins"),
    ("deny:\n  shell:\n    git push\n    git reset", "YAML joins"),
    ("deny:\n  read: [a/**\n    b/**]", "YAML joins"),
    ("deny:\n  call:\n    mail:\n      to:\n        - a\n         - b", "YAML joins"),
    ("deny:\n  shell:\n    -git push", "space after the dash"),
    ("deny:\n  read:\n    -secrets/**", "space after the dash"),
    ("deny:\n  call:\n    -mail: any", "space after the dash"),
    ("deny: {read: 'a/**, b/**'}", "make a list"),
    ("deny: {shell: git push \u2014force}", "typographic"),
    ("deny: {shell: {exact: git push \u2013f}}", "typographic"),
    ("deny: {shell: git commit -m \u201cx\u201d}", "typographic"),
    ("deny: {read: 'a\u200bb/**'}", "invisible"),
    ("deny: {shell: 'Bash(git push:*)'}", "another tool's syntax"),
    ("deny: {call: 'Bash(git push:*)'}", "another tool's syntax"),
    ("deny: {read: 'Read(./.env)'}", "another tool's syntax"),
    ("deny: {shell: 'git push:*'}", "further words are free"),
    ("deny: {call: 'Edit|Write'}", "make a list"),
    ("deny: {call: mcp__db}", "`mcp__SERVER__*`"),
    *((f"deny: {{read: '{home}/.ssh/**'}}", "`~/`") for home in ("$HOME", "${HOME}", "%USERPROFILE%", "{{ home }}")),
    ("deny: {shell: rm -rf $HOME}", "`~`"),
    ("deny: {call: {mail: {file: {path: $HOME/**}}}}", "`~/`"),
    *((f"deny: {{read: '{glob}'}}", "`{a,b}`") for glob in ("**/[Ss]ecret", "**/*.py[co]", "k[0-9]", "^a.*")),
    (r"deny: {read: secrets\**}", "backslash"),
    ("deny: {fetch: 'https://a.example/'}", "that one page"),
    *((f"deny: {{call: {{mail: {{to: {to}}}}}}}", "{equals: …}") for to in ("'*@a.example'", "[a, '{b,c}']", "'>5'")),
    *(
        (f"deny: {{call: {{mail: {{to: {{regex: '{r}'}}}}}}}}", "whole text")
        for r in ("^rm", r"\.exe$", r"(?i)\bdrop\b", "DROP", "(?i)drop table")
    ),
    ("deny: {call: {mail: {'{to,cc}': a}}}", "a rule for each"),
    ("deny: {read: ['!a/b', 'a/**']}", "only the patterns before it"),
    ("deny: {call: {mail: {n: {min: 5, max: 1}}}}", "no value fits"),
    ("deny: {read: ~}", 'quotes around "~"'),
    ("steps: {a: {call: mail, after: a}}", "comes after itself"),
    ("steps: {a: {call: mail, otherwise: ask}}", "never asks"),
    ("steps: {a: {call: mail, max_calls: null}}", "has no value"),
    ("steps: {a: {call: mail, until: []}}", "has no value"),
    ("budget: {usd: null}", "has no value"),
    ("deny: {read: secrets}", "end it with `/**`"),
    ("deny: {call: Task}", "now called `Agent`"),
    ("deny: {read: /secrets/**}", "leave the first `/` out"),
]
OF_CONTRACTS = [
    ("tools: {log_in: {secret: pasword}}", "did you mean `password`?"),
    ("tools: {login: {secret: password}}", "did you mean `log_in`?"),
    ("tools: {log_in: {secret: null}}", "has no value"),
    ("tools: {WebFetch: {}, Bash: {}, Monitor: {}}\ndeny: {fetch: '*'}", "no tool has a contract with a `fetch`"),
]
MEANT = [
    "deny: {shell: ['git {psuh}', 'git push {--froce}', git lfs, gh delete, pnpm lint, git clean -ffdx]}",
    "deny: {shell: [terraform apply --destroy, uv run pytest --extras, kubectl -n prod delete]}",
    "deny: {call: {mail: [{a: {path: '{secrets}'}}, {a: {path: secrets/**}}, {a: {regex: a|b}}], '{Agent,Task}': any}}",
    "deny: {shell: git}\nask: {shell: git push}",
    "deny: {call: [drop_database, set_config, delete_user, delete_users, 'delete_*', 'set_*', 'refun*', 'mcp__db_*']}",
    "deny: {call: {refund: {iban: {}}, mail: {bcc: {}}}}\nask: {call: {mail: {cc: {}}}}",
    "deny: {call: {refund: {amount: any, amounts: {}}}}",
    "deny: {call: {mail: {to: {equals: '*'}, body: 'Why?', note: 'a, b'}}}",
    "deny: {call: {mail: [{a: {regex: '^a$'}}, {a: {regex: '^a.*'}}, {a: {regex: '.*a$'}}], pick: {min: any}}}",
    "deny: {shell: [pipx, 'npm run deploy:*', 'rake db:*', 'mkfs.*', 'rm -rf .*', '{terrafrom}', 'git push{:}*']}",
    "deny: {read: ['app/[id]/**', 'app/[...slug]/**', 'routes/$id.tsx', '{{a,b},c}/**', 'a{\u2013}b', './-a']}",
    "deny: {read: ['{secrets}', '/{secrets}/**', 'My Files/**', 'report(1)', '{$}HOME/**']}",
    "deny: {read: [secrets, secrets/**], fetch: ['a.example/{,}']}",
    "deny:\n  shell:\n    # - git push\n",
]


@pytest.fixture
def ledger(tmp_path):
    (tmp_path / "work/secrets").mkdir(parents=True)
    with Ledger(tmp_path / "ledger", durability="process") as ledger:
        yield ledger


@pytest.fixture
def start(ledger, tmp_path):
    return lambda text: ledger.start(write(tmp_path, text), workspace=tmp_path / "work")


def wrong_line(text, advice):
    """Lines that YAML joins are reported where they begin."""
    return text.count("\n") + (advice != "YAML joins")


@pytest.mark.parametrize(("text", "advice"), MISTAKES + OF_CONTRACTS)
def test_start_refuses_what_lint_calls_an_error(start, tmp_path, text, advice):
    with pytest.raises(PlanError) as caught:
        start(START + text)
    error = caught.value
    assert (error.file, error.line) == (str(tmp_path / "plan.yaml"), LINES + wrong_line(text, advice))
    assert advice in str(error)
    remarks = lint_plan(tmp_path / "plan.yaml", str(tmp_path / "work"), NOW)
    assert ("error", f"{error.problem}: {error.hint}") in [(remark.level, remark.message) for remark in remarks]


@pytest.mark.parametrize(("text", "advice"), MISTAKES)
def test_a_child_is_refused_the_same(start, tmp_path, text, advice):
    run = start(START)
    with pytest.raises(PlanError) as caught:
        run.delegate("child", write(tmp_path, text))
    assert caught.value.line == wrong_line(text, advice)
    assert advice in str(caught.value)


@pytest.mark.parametrize("text", MEANT)
def test_what_is_meant_loads_and_can_be_restated(start, tmp_path, text):
    run = start(START + text)
    run.refine(write(tmp_path, text))
    root, child = (render(plan.scope).get("deny") for plan in run._lineage().plans)
    assert root == child


@pytest.mark.parametrize("way_out", ["tools: {refunds: {}}", "otherwise: {ask: {call: refunds}}"])
def test_a_tool_that_is_listed_or_in_scope_is_no_slip_for_a_child_either(start, way_out):
    run = start(f"{START}{way_out}\nsteps: {{one: {{call: refunds, max_calls: 1}}}}")
    run.refine({"deny": {"call": "refunds"}})
    assert run.check("refunds").code == "denied"


def test_a_pattern_under_allow_speaks_for_its_names_but_a_star_alone_does_not():
    plan = {"goal": "g", "ask": {"call": "get_order"}, "deny": {"call": "get_orders"}}
    assert load_root(plan | {"allow": {"call": "get_*"}}, NOW).scope.deny
    with pytest.raises(PlanError, match=r"deny\.call: `get_orders`.*did you mean `get_order`"):
        load_root(plan | {"allow": {"call": "*"}}, NOW)


def test_a_negation_under_allow_restricts():
    with pytest.raises(PlanError, match="letter for letter"):
        load_root({"goal": "g", "allow": {"call": {"mail": {"to": {"not": "*@rival.example"}}}}}, NOW)


@pytest.mark.parametrize("key", ["allow", "otherwise", "delegate"])
def test_null_in_a_child_is_not_the_parents(start, key):
    with pytest.raises(PlanError, match=f"`{key}` is null"):
        start(START).delegate("child", {key: None})


def test_a_request_cannot_add_a_tool_that_a_restriction_just_misses(ledger, start):
    run = start(START + "deny: {call: {wire_mony: {amount: {min: 100}}}}")
    with pytest.raises(PlanError, match=f"plan.yaml:{LINES + 1}: .*`wire_mony`"):
        run.request({"allow": {"call": "wire_money"}})
    with pytest.raises(PlanError, match="`wire_mony`"):
        ledger.grant(run.authorize("wire_money", {"amount": 900}).id)
    assert run.request({"allow": {"call": ["wire_money", "wire_mony"]}}).changes


@pytest.mark.parametrize(("pattern", "command"), [("git push *", "git push"), ("git add ~/*", "git add ~/a")])
def test_a_restricted_command_is_read_as_it_is_meant(start, pattern, command):
    assert start(f"{START}deny: {{shell: {pattern}}}").check("Bash", {"command": command}).code == "denied"


@pytest.mark.parametrize(
    ("written", "advice", "mended"),
    [
        ("'*.key'", "misses `app/secrets/a.key`", ["'**/*.key'", "'*.{key}'", "'*.key', 'app/**'", "'*.pem'"]),
        ("a.key", "misses `app/secrets/a.key`", ["'**/a.key'", "'{a.key}'"]),
        ("'**/secrets'", "and nothing in it", ["'**/secrets', '**/secrets/**'", "'**/a.key'"]),
    ],
)
def test_a_pattern_from_gitignore_that_misses_what_is_deeper(start, tmp_path, written, advice, mended):
    (tmp_path / "work/app/secrets").mkdir(parents=True)
    (tmp_path / "work/app/secrets/a.key").touch()
    with pytest.raises(PlanError, match=advice):
        start(f"{START}deny: {{read: [{written}]}}")
    assert start(f"{START}ask: {{write: a.key}}").check("Read", {"file_path": "README.md"})
    for patterns in mended:
        assert start(f"{START}deny: {{read: [{patterns}]}}").check("Read", {"file_path": "README.md"})


def test_the_order_of_exceptions_outlives_inheritance(start):
    asks = ["**/*.yaml", "!a/**", "a/prod.yaml", "!**/old/**", "**/*.yaml", "!a/dev.yaml"]
    run = start(f"{START}ask: {{read: {json.dumps(asks)}}}")
    helper = run.delegate("helper", {"allow": {"read": "inherit"}, "ask": {"read": "a/d*"}})
    assert render(helper._lineage().head.scope)["ask"]["read"] == [*asks, "a/d*"]
    assert [agent.check("Read", {"file_path": "a/dev.yaml"}).verdict for agent in (run, helper)] == ["allow", "ask"]


def test_a_run_under_rules_version_1_goes_on(start, monkeypatch):
    monkeypatch.setattr("planchain._api.starting.RULES_VERSION", 1)
    run = start(START + "ask: {read: ['**/*.yaml', '!a/**'], call: {mail: {total: 1}}}")
    check_tools(run._lineage(), {"mail": ["to"]})
    run.refine({"allow": None, "deny": {"call": "refnd"}, "ask": {"read": "a/prod.yaml"}})
    assert run.check("Read", {"file_path": "a/prod.yaml"}).verdict == "ask"


REAL = {"refund": ["order", "amount"], "log_in": ["user", "password"], "mcp__db__drop_table": None}


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("ask: {call: {refund: {total: {min: 1}}}}", "`refund` has no argument `total`"),
        ("ask: {call: {'*': {amout: {min: 1}}}}", "did you mean `amount`?"),
        ("deny: {call: mcp__db__drop_tabel}", "did you mean `mcp__db__drop_table`?"),
        ("steps: {s: {call: refund, max_total: {sum: 1}}}", "`refund` has no argument `sum`"),
        ("tools: {log_in: {secret: passphrase}}", "`log_in` has no argument `passphrase`"),
        ("tools: {log_inn: {secret: password}}", "did you mean `log_in`?"),
        ("deny: {call: {other: {a: 1}, '*': {iban: {}}, mcp__db__drop_table: {name: a}, refund: {b: any}}}", None),
        ("tools: {refunds: {}}\ndeny: {call: refunds}", None),
        ("use: [gemini, mcp-filesystem]", None),
    ],
)
def test_restrictions_are_held_against_real_tools(start, tmp_path, text, advice):
    run = start(f"goal: g\nallow: {{call: ['*', 'mcp__db__*']}}\n{text}")
    real = REAL | {"read_file": ["path"]}
    schemas = [
        {"name": name, "inputSchema": {"properties": dict.fromkeys(arguments, True)} if arguments else {}}
        for name, arguments in real.items()
    ]
    (tmp_path / "tools.json").write_text(json.dumps({"tools": schemas}))
    linted = planchain_cli("lint", tmp_path / "plan.yaml", "--tools", tmp_path / "tools.json")
    assert linted.exit_code == bool(advice)
    if advice is None:
        check_tools(run._lineage(), real)
        return
    assert advice in linted.stdout
    with pytest.raises(PlanError) as caught:
        check_tools(run.delegate("child")._lineage(), real)
    assert (caught.value.file, caught.value.line) == ("plan.yaml", None if text.startswith("tools") else 3)
    assert advice in str(caught.value)


def test_a_draft_from_tools_with_names_alike_loads(start, tmp_path):
    names = ["show_item", "stow_item", "mcp__db", "a,b|c(d)"]
    (tmp_path / "tools.json").write_text(json.dumps([{"name": name} for name in names]))
    run = start(draft_from_tools(tmp_path / "tools.json"))
    assert [run.check(name).verdict for name in names] == ["allow", "ask", "ask", "ask"]


def test_every_single_slip_of_a_name_is_found():
    name, names = "transfer", Ranked()
    names.add(name, 0)
    cuts = [(name[:place], name[place:]) for place in range(len(name) + 1)]
    slips = {
        head + edit for head, rest in cuts for edit in (rest[1:], "x" + rest, "x" + rest[1:], rest[1::-1] + rest[2:])
    }
    assert {slip for slip in slips if names.near(slip) == [name]} == slips - {name}


@pytest.mark.parametrize("pair", ["get_a set_a", "to cc", "cc bcc", "v1_list v2_list", "lock unlock", "from form2x"])
def test_names_that_are_meant_to_differ(pair):
    assert not is_slip(*pair.split())


def test_a_plan_with_accents_works_where_the_locale_is_ascii(tmp_path):
    plan = tmp_path / "café.yaml"
    plan.write_text("goal: Café\ntools: {r: {read: p}}\nallow: {read: données/**}", encoding="utf-8")
    command = [sys.executable, "-m", "planchain", "check", plan, "r", '{"p": "données/é"}']
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    result = subprocess.run(command, env=ascii_only, capture_output=True, encoding="utf-8", check=True)
    assert result.stdout.startswith("allow  read données/é")
    program = "import sys, planchain; planchain.Ledger(sys.argv[1]).start(sys.argv[2])"
    subprocess.run([sys.executable, "-c", program, tmp_path / "ledger", plan], env=ascii_only, check=True)
