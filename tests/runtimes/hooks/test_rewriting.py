"""A search that would read denied files is rewritten to leave them out."""

import json

import pytest

from planchain._authoring.drafting import read_template
from planchain._runtimes.hooks.respond import respond
from planchain_schemas.details import Detail
from support.effects import make_files
from support.hook_events import Chat, entries, story

PLAN = """\
goal: Look around
allow: {read: "**", write: "**", shell: [grep, rg, find, head, cat, cd, echo, rm, cp, timeout, bash, git]}
deny: {read: ["**/.env", "**/*.pem", "secrets/**", "config/live.yaml"], write: "**/.env"}
"""
FILES = {".env": "", "src/.env": "", "src/a.py": ""}


@pytest.fixture(autouse=True)
def no_hooks_of_the_users(tmp_path, monkeypatch):
    for variable in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"):
        monkeypatch.setenv(variable, str(tmp_path / "settings"))


@pytest.fixture
def chat(tmp_path):
    chat = Chat(tmp_path, plan=PLAN)
    make_files(chat.workspace, FILES)
    return chat


def answer(chat):
    return chat.output.get("hookSpecificOutput", {})


def logged(chat):
    return [Detail.from_bytes(row.detail).call.args for row, _ in entries(chat.home, "action")]


@pytest.mark.parametrize(
    "line",
    [
        "grep -rn TODO .« --exclude=.env» 2>/dev/null | head",
        "grep -r --include='.e*' -e 'a; b'« --exclude=.env» -- . # grep here",
        "cd src && timeout 5 rg -n \"it's\"« -g '!.env'»",
        "echo grep -r x . && grep -r x .« --exclude=.env»; rg x src« -g '!.env'»",
        'echo "$(grep -rl x .« --exclude=.env»)" > found',
        "bash -c 'grep -r x .« --exclude=.env»'",
        "cat <<'EOF' > notes\ngrep -r x .\nEOF\ngrep -r x .« --exclude=.env»",
        "git grep -n --untracked x -- src« ':(exclude,glob)**/.env'»",
        "git grep -n x« ':(exclude,glob)**/.env'» | head",
        "find . -type f« '!' -name .env» -exec grep x {} +",
    ],
)
def test_only_the_search_changes_and_the_log_has_what_runs(chat, line):
    pieces = line.replace("»", "«").split("«")
    assert chat.call("Bash", {"command": "".join(pieces[::2]), "timeout": 5}) == "pass"
    assert [answer(chat)["updatedInput"]] == [{"command": "".join(pieces), "timeout": 5}] == logged(chat)
    assert "the plan denies reading `.env`" in answer(chat)["additionalContext"]


@pytest.mark.parametrize(
    "line",
    [
        "grep x .env",
        "grep -r x . .env",
        "grep -r x . && cat .env",
        "cp -r src copy; echo grep",
    ],
)
def test_what_is_no_search_of_a_folder_is_denied_as_it_came(chat, line):
    assert chat.shell(line) == "deny"
    assert "updatedInput" not in answer(chat)
    assert logged(chat) == [{"command": line}]


def test_a_search_that_reaches_nothing_denied_is_left_alone(chat):
    assert (chat.shell("grep -r x --include='*.py' ."), chat.output) == ("pass", {})


def test_many_files_are_left_out_by_their_folder_or_their_ending(chat):
    make_files(chat.workspace, {f"{folder}/{n}.pem": "" for folder in ("secrets", "certs") for n in range(300)})
    assert chat.call("Grep", {"pattern": "x"}) == "pass"
    assert answer(chat)["updatedInput"]["glob"] == "!*.pem !.env !secrets/"


def test_a_permitted_file_of_the_same_name_is_kept_or_else_named(chat):
    make_files(chat.workspace, {"config/live.yaml": "", "docs/live.yaml": ""})
    assert chat.call("Grep", {"pattern": "x", "glob": "*.yaml"}) == "pass"
    assert answer(chat)["updatedInput"]["glob"] == "*.yaml !/config/live.yaml"
    assert chat.shell("grep -r x .") == "pass"
    assert "also left out `docs/live.yaml`" in answer(chat)["additionalContext"]
    make_files(chat.workspace, {f"docs/{n}/live.yaml": "" for n in range(30)})
    assert chat.shell("grep -r x .") == "deny"


def test_a_name_stays_text_in_the_command(chat):
    make_files(chat.workspace, {"odd/a'; $(b) *.pem": ""})
    assert chat.shell("grep -r x odd") == "pass"
    assert answer(chat)["updatedInput"]["command"] == "grep -r x odd '--exclude=a?????b???.pem'"


def test_a_question_is_about_the_rewritten_call(tmp_path):
    chat = Chat(tmp_path, plan=PLAN + "ask: {shell: rg}\n")
    make_files(chat.workspace, FILES)
    assert chat.shell("rg x") == "ask"
    chat.report(tool_input=answer(chat)["updatedInput"])
    assert story(chat.home) == ["plan", "ask", "approval", "allow", "outcome"]
    assert logged(chat) == [{"command": "rg x -g '!.env'"}] * 2


def test_gemini_is_told_with_the_result_even_if_its_tool_has_added_context(tmp_path):
    chat = Chat(tmp_path, "gemini", PLAN)
    make_files(chat.workspace, FILES)
    assert chat.call("grep_search", {"pattern": "x"}) == "pass"
    chat.report({}, tool_input=answer(chat)["tool_input"] | {"context": 50})
    assert "denies reading `.env`" in answer(chat)["additionalContext"]
    assert story(chat.home) == ["plan", "allow", "outcome"]


def test_a_command_in_a_skill_is_not_rewritten(chat):
    chat.send("PreSkillShellCommand", tool_name="Bash", tool_input={"command": "grep -r x ."})
    assert answer(chat)["permissionDecision"] == "deny"


def test_an_observed_run_changes_no_call(tmp_path):
    chat = Chat(tmp_path, plan=PLAN + "mode: observe\n")
    make_files(chat.workspace, FILES)
    assert (chat.shell("grep -r x ."), answer(chat)) == ("pass", {})


def test_only_one_of_two_plans_rewrites(chat):
    assert chat.shell("grep -r x .") == "pass"
    (chat.workspace / "other.yaml").write_text(PLAN)
    event = json.dumps(chat.event("PreToolUse", **chat.last)).encode()
    assert respond(chat.options._replace(plan="other.yaml"), event).status == 2


@pytest.mark.parametrize(("matcher", "verdict"), [("Bash|Edit", "deny"), ("*", "deny"), ("Edit|Write", "pass")])
def test_beside_another_programs_hook_the_model_is_given_the_call_to_make(chat, matcher, verdict):
    group = {"matcher": matcher, "hooks": [{"type": "command", "command": "shorten-output"}]}
    make_files(chat.workspace, {".claude/settings.local.json": json.dumps({"hooks": {"PreToolUse": [group]}})})
    assert chat.shell("grep -r x .") == verdict
    assert ('{"command": "grep -r x . --exclude=.env"}' in (chat.reason or "")) == (verdict == "deny")
    assert chat.shell("grep -r x . --exclude=.env") == "pass"


def test_an_answer_that_the_agent_cannot_read_blocks(chat):
    chat.shell("grep -r x .")
    assert chat.reply.if_unread


@pytest.mark.parametrize("runtime", ["claude-code", "codex", "gemini"])
def test_once_a_rewrite_is_ignored_the_user_is_told_and_searches_are_refused(tmp_path, runtime):
    chat = Chat(tmp_path, runtime, PLAN)
    make_files(chat.workspace, FILES)
    assert chat.shell("grep -r x .") != "deny"
    assert "may have read them" in chat.report()["systemMessage"]
    assert chat.shell("grep -r x .") == "deny"


def test_a_search_of_unknown_folders_is_refused_where_it_cannot_be_rewritten(tmp_path):
    chat = Chat(tmp_path, plan=PLAN, runtime="gemini")
    assert chat.call("glob", {"pattern": "*"}) == "pass"
    assert answer(chat)["tool_input"] == {"pattern": "*", "dir_path": "."}
    group = {"matcher": "*", "hooks": [{"type": "command", "command": "shorten-output"}]}
    make_files(chat.workspace, {".gemini/settings.json": json.dumps({"hooks": {"BeforeTool": [group]}})})
    assert chat.call("glob", {"pattern": "*.py"}) == "deny"
    assert '"dir_path": "."' in chat.reason
    assert chat.call("glob", {"pattern": "*.py", "dir_path": "."}) == "pass"


def test_globs_are_kept_to_the_working_folder(tmp_path):
    chat = Chat(tmp_path, plan=read_template("coding"), runtime="gemini")
    assert chat.call("read_many_files", {"include": ["src/*.py"]}) == "pass"
    assert answer(chat)["tool_input"] == {"include": [f"{chat.workspace}/src/*.py"]}
