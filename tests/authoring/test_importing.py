"""Drafts from the permission rules of Claude Code, Codex and Gemini CLI."""

import json

import pytest

from planchain import Ledger
from support.commands import run
from support.plans import write

SHELL = {"settings.json": "Bash", "default.rules": "Bash", "policy.toml": "run_shell_command"}


@pytest.fixture
def moved(tmp_path, monkeypatch):
    """Checks what a draft says of each command or call, and gives the restrictions that it lost."""
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (project := tmp_path / "project").mkdir()

    def check(name, content, **expected):
        plan, lost = tmp_path / "plan.yaml", expected.pop("lost", 0)
        source = write(tmp_path, content if isinstance(content, str) else json.dumps({"permissions": content}), name)
        omitted = run("init", plan, "--from", source, "--json", status=int(bool(lost)))["omitted"]
        assert sum(omission["restricts"] for omission in omitted) == lost
        assert ("RESTRICTIONS THAT WERE NOT" in plan.read_text()) == bool(lost)
        assert {remark["code"] for remark in run("lint", plan, "--json")["remarks"]} <= {"interpreter"}
        with Ledger(durability="process") as ledger:
            agent = ledger.start(plan, workspace=project)
            for verdict, calls in expected.items():
                for call in calls:
                    named = (SHELL[name], {"command": call}) if isinstance(call, str) else call
                    assert agent.check(*named).verdict == verdict, call
        return [omission["rule"] for omission in omitted]

    return check


def reading(*paths):
    return [("Read", {"file_path": path}) for path in paths]


def editing(*paths):
    return [("Edit", {"file_path": path}) for path in paths]


def test_claude_commands(moved):
    rules = {
        "allow": ["Bash(tsc -p .)", "Bash(git:*)", "Bash(jest*)", "Bash(helm * list)", "Bash(tsc ~/a)", "Bash(psql *)"],
        "ask": ["Bash(git push *)"],
        "deny": ["Bash(git push*--force*)", "Bash(du $HOME:*)", "Bash(*DROP TABLE*)", "Bash(git * --no-verify)"],
    }
    moved(
        "settings.json",
        rules,
        allow=["tsc -p .", "tsc ~/a", "git status", "jest-ci -u", "helm repo list"],
        ask=["tsc -p . -w", "gitk", "helm repo list x", "git push", "ls"],
        deny=["git push origin --force", "du ~ -s", "psql -c 'DROP TABLE a'", "git commit -m a --no-verify"],
    )


def test_claude_paths(moved):
    rules = {
        "allow": ["Edit(src/**)", "Edit(/*.md)", "Edit({a,b})", "Write(docs/**)", "Read(//opt/data/**)"],
        "deny": ["Read(./.env)", "Read(secrets)", "Read(/etc/shadow)", "Edit(*.lock)", "Read(~/.ssh/*)", "Read(k[12])"],
    }
    omitted = moved(
        "settings.json",
        rules,
        allow=[*reading("a/b", "/opt/data/a"), *editing("src/a", "README.md")],
        ask=[*reading("/opt/b"), *editing("lib/src/a", "docs/a.md", "a", "src/.git/config")],
        deny=[*reading(".env", "a/.env", "a/secrets/b", "/etc/shadow", "~/.ssh/a/b", "k1"), *editing("src/a.lock")],
    )
    assert omitted == ["Write(docs/**)"]


def test_claude_tools(moved):
    rules = {
        "allow": ["WebFetch(domain:docs.example)", "mcp__git", "mcp__*", "Task(Explore)", "Skill(tidy)", "TodoWrite"],
        "deny": ["mcp__git__push", "WebSearch", "WebFetch(domain:*.bad.example)"],
    }
    omitted = moved(
        "settings.json",
        rules,
        allow=[
            ("WebFetch", {"url": "https://docs.example/a"}),
            ("mcp__git__log", {}),
            ("Agent", {"subagent_type": "Explore", "prompt": "a"}),
            ("Skill", {"skill": "tidy"}),
        ],
        ask=[("WebFetch", {"url": "https://a.docs.example"}), ("mcp__github__log", {}), ("Agent", {"prompt": "a"})],
        deny=[("mcp__git__push", {}), ("WebSearch", {}), ("WebFetch", {"url": "http://a.bad.example"})],
    )
    assert omitted == ["mcp__*", "TodoWrite"]


def test_names_that_are_almost_alike_are_both_kept(moved):
    rules = {"allow": ["mcp__db__get_config"], "deny": ["mcp__db__set_config"]}
    assert not moved("settings.json", rules, allow=[("mcp__db__get_config", {})], deny=[("mcp__db__set_config", {})])


def test_what_a_lost_restriction_cut_into_is_not_allowed(moved):
    rules = {"allow": ["Bash(ssh:*)", "Bash(ls:*)", "Bash(a && b)"], "deny": ["Bash(ssh * | sh)"]}
    assert len(moved("settings.json", rules, lost=1, allow=["ls"], ask=["ssh host", "a && b"])) == 3


@pytest.mark.parametrize(("mode", "verdict"), [("dontAsk", "deny"), ("acceptEdits", "allow"), ("auto", "ask")])
def test_claude_modes(moved, mode, verdict):
    moved("settings.json", {"defaultMode": mode}, **{verdict: editing("a")})


def test_codex_rules(moved):
    rules = """
GIT = ["git"]
prefix_rule(GIT + [["status", "log"]], match=["git log"])
prefix_rule(pattern=["make", "*"], decision="allow")
for program in ["npm", "yarn"]:
    prefix_rule(pattern=[program], decision="allow")
    prefix_rule(pattern=[program, "publish"], decision="forbidden", justification="By hand")
prefix_rule(["npm", "install"], "prompt")
network_rule(host="bad.example", protocol="https", decision="deny")
"""
    denied = ["yarn publish", "curl https://bad.example"]
    moved(
        "default.rules", rules, allow=["git log -3", "npm ls"], ask=["git push", "make a", "npm install"], deny=denied
    )


def test_starlark_is_never_run(moved, tmp_path):
    rules = f'prefix_rule(["ls"])\nprefix_rule(open({str(tmp_path / "ran")!r}, "w"), decision="forbidden")'
    moved("default.rules", rules, lost=1, ask=["ls"])
    assert not (tmp_path / "ran").exists()


def policy(*rules):
    fields = ({"toolName": "run_shell_command", "decision": it[0], "priority": it[1], **it[2]} for it in rules)
    return "".join("[[rule]]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in rule.items()) for rule in fields)


def test_a_gemini_policy(moved):
    rules = policy(
        ("ask_user", 10, {}),
        ("allow", 50, {"commandPrefix": ["git ", "tsc"]}),
        ("allow", 50, {"commandRegex": r"npm\s+(test|ls)"}),
        ("allow", 50, {"commandRegex": "^make"}),
        ("allow", 50, {"commandPrefix": "helm", "modes": ["autoEdit"]}),
        ("allow", 50, {"commandPrefix": "go", "subagent": "tester"}),
        ("allow", 50, {"toolName": "*", "mcpName": "docs"}),
        ("deny", 90, {"commandRegex": "git (push|reset).*"}),
        ("deny", 90, {"commandRegex": "^docker(-compose)?( |$)"}),
        ("deny", 90, {"commandRegex": "git branch .*-[dD]"}),
    )
    moved(
        "policy.toml",
        rules,
        lost=1,
        allow=["git status", "npm test -u", ("mcp_docs_find", {}), ("read_file", {"file_path": "a"})],
        ask=["tscx", "npm publish", "make", "helm", "go", "git branch -D a", ("mcp_mail_send", {})],
        deny=["git push", "docker", "docker-compose up"],
    )


def test_a_gemini_denial_with_exceptions_becomes_the_default(moved):
    rules = policy(
        ("deny", 10, {"toolName": "*"}),
        ("allow", 5, {"commandPrefix": "make"}),
        ("allow", 50, {"commandPrefix": "ls"}),
        ("ask_user", 50, {"commandPrefix": "git"}),
    )
    moved("policy.toml", rules, allow=["ls"], ask=["git log"], deny=["make", "tsc", ("read_file", {"file_path": "a"})])


def test_a_rule_stays_text_in_the_draft(moved):
    rules = json.dumps({"permissions": {"allow": ["Bash(a\notherwise: x)", "Bash(echo '#: \u2028{a,b}')"]}}, indent=1)
    moved("settings.json", "\ufeff" + rules.replace("\n", "\r\n"), allow=["echo '#: \u2028{a,b}'"], ask=["echo a"])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *(("a.json", text) for text in ("{", "[]", '{"hooks": {}}', '{"permissions": {"deny": "Bash"}}')),
        ("a.json", '{"permissions": {"deny": ["Bash"], "deny": []}}'),
        ("a.rules", "prefix_rule("),
        *(("a.toml", text) for text in ("[[rule", 'model = "a"', '[[rule]]\ndecision = "block"', "rule = [1]")),
        ("a.yaml", "goal: g"),
    ],
)
def test_a_file_that_is_not_understood_writes_nothing(tmp_path, name, content):
    assert name in run("init", tmp_path / "plan.yaml", "--from", write(tmp_path, content, name), status=2)
    assert not (tmp_path / "plan.yaml").exists()
