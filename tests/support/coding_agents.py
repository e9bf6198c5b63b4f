"""The real Claude Code, Codex and Gemini CLI, with a scratch home, no telemetry, and a scripted model on loopback."""

import functools
import json
import os
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from planchain._runtimes.hooks import resident
from planchain._sandbox import tickets

from . import coding_tools, mock_model

PLANCHAIN = str(Path(sys.executable).with_name("planchain"))


@functools.cache
def isolation():
    """A network namespace with nothing but loopback, where this machine permits one."""
    for command in (["unshare", "-n"], ["unshare", "-rn"]):
        if shutil.which("unshare") and subprocess.run([*command, "true"], capture_output=True).returncode == 0:
            return command
    return []


class CodingAgent:
    def __init__(self, folder, ledger=None, model=None):
        tools = os.environ.get("PLANCHAIN_TEST_AGENTS")
        if not tools:
            pytest.skip(f"needs the {self.program} program that .ci/setup/coding-agents.sh installs")
        self.folder, self.home, self.workspace = folder, folder / "user", folder / "project"
        self.ledger = ledger or folder / "ledger"
        self.model = model or self.model
        self.home.mkdir()
        self.workspace.mkdir()
        self.environment = {
            "PATH": os.pathsep.join([tools, str(Path(PLANCHAIN).parent), os.environ["PATH"]]),
            "HOME": str(self.home),
            "PLANCHAIN_HOME": str(self.ledger),
            "PLANCHAIN_HOOK_IDLE": "60",
            **self.prepare(),
        }
        self.session = None

    def close(self):
        resident.stop(str(self.ledger))
        tickets.stop(str(self.ledger))

    def run(self, command, script=None):
        """Whatever may start the real program runs here, where the mock is all that it can reach."""
        stage = {"script": script or {}, "command": command, "environment": self.environment}
        (self.folder / "stage.json").write_text(json.dumps(stage | {"isolated": bool(isolation())}))
        staged = [*isolation(), sys.executable, "-I", mock_model.__file__, self.folder]
        return subprocess.run(staged, cwd=self.workspace, input="", capture_output=True, text=True)

    def planchain(self, *words):
        return self.run([PLANCHAIN, *words])

    def install(self, plan, *flags):
        (self.workspace / "plan.yaml").write_text(plan)
        done = self.planchain("install", self.runtime, "--plan", "plan.yaml", *flags)
        assert done.returncode == 0, done.stdout + done.stderr

    def play(self, *turns, flags=(), prompt="TASK:main", **tasks):
        """Run one prompt, in the same conversation as the last. Gives the tools' results as the model read them."""
        self.done = self.run(self.command(prompt, flags), {"main": turns, **tasks})
        assert self.done.returncode == 0, self.done.stdout + self.done.stderr
        self.requests = json.loads((self.folder / "requests.json").read_text())
        self.session = self.session or self.session_id()
        return self.results("main")[-sum(map(len, turns)) :] if turns else []

    def heard(self, task="main"):
        """The last request of a task."""
        return next(request["body"] for request in reversed(self.requests) if request["task"] == task)

    def session_id(self):
        return next(line["session_id"] for line in self.printed() if "session_id" in line)

    def printed(self):
        return [json.loads(line) for line in self.done.stdout.splitlines() if line.startswith("{")]


def shop_server(effects):
    return {"command": sys.executable, "args": ["-I", coding_tools.__file__, str(effects)]}


def text_of(content):
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


class ClaudeCode(CodingAgent):
    runtime, program, model = "claude-code", "claude", "claude-opus-5-6"

    def prepare(self):
        off = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING")
        return dict.fromkeys((*off, "DISABLE_AUTOUPDATER"), "1") | {
            "ANTHROPIC_BASE_URL": "MODEL_URL",
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CONFIG_DIR": str(self.home / ".claude"),
            "CLAUDE_CODE_TMPDIR": str(self.folder),
        }

    def command(self, prompt, flags):
        session = ["--resume", self.session] if self.session else ["--session-id", str(uuid.uuid4())]
        mode = [] if "--permission-mode" in flags else ["--permission-mode", "default"]
        return ["claude", "-p", prompt, "--model", self.model, "--output-format", "json", *session, *mode, *flags]

    def results(self, task):
        parts = (part for message in self.heard(task)["messages"] for part in message["content"])
        return [text_of(part["content"]) for part in parts if isinstance(part, dict) and part["type"] == "tool_result"]

    def add_shop(self, effects):
        """Connect the MCP server of `coding_tools`. Gives the flags that it needs, and the name of its tool."""
        servers = json.dumps({"mcpServers": {"shop": shop_server(effects)}})
        return ["--mcp-config", servers, "--allowedTools", "mcp__shop__refund"], "mcp__shop__refund"

    def shell(self, command):
        return ["Bash", {"command": command}]

    def write(self, path, text):
        return ["Write", {"file_path": str(self.workspace / path), "content": text}]

    def spawn(self, task):
        """The turns that hand a task to a sub-agent and wait for it."""
        return [[["Agent", {"description": "Help", "prompt": f"TASK:{task}", "run_in_background": False}]]]


CODEX_CONFIG = """\
# A comment that must survive.
model_provider = "mock"
web_search = "disabled"
check_for_update_on_startup = false
chatgpt_base_url = "MODEL_URL"
analytics = {enabled = false}
feedback = {enabled = false}
otel = {exporter = "none", trace_exporter = "none", metrics_exporter = "none"}
features = {plugins = false, apps = false, shell_snapshot = false}

[model_providers.mock]
name = "mock"
base_url = "MODEL_URL/v1"
wire_api = "responses"
env_key = "MOCK_KEY"
"""


class Codex(CodingAgent):
    runtime, program, model = "codex", "codex", "gpt-5.5"
    sandbox = "workspace-write"

    def prepare(self):
        (self.home / ".codex").mkdir()
        (self.home / ".codex/config.toml").write_text(CODEX_CONFIG)
        return {"CODEX_HOME": str(self.home / ".codex"), "MOCK_KEY": "dummy"}

    def command(self, prompt, flags):
        resume = ["resume", self.session] if self.session else []
        options = ["--json", "--skip-git-repo-check", "-m", self.model, "-s", self.sandbox]
        return ["codex", "exec", *options, *flags, *resume, prompt]

    def session_id(self):
        return self.printed()[0]["thread_id"]

    def results(self, task):
        return [text_of(item["output"]) for item in self.heard(task)["input"] if item["type"].endswith("call_output")]

    def add_shop(self, effects):
        server = shop_server(effects) | {"default_tools_approval_mode": "approve", "required": True}
        with (self.home / ".codex/config.toml").open("a") as file:
            file.write("\n[mcp_servers.shop]\n")
            file.writelines(f"{key} = {json.dumps(value)}\n" for key, value in server.items())
        return [], "mcp__shop.refund"

    def shell(self, command, **more):
        return ["exec_command", {"cmd": command, "login": False, **more}]

    def write(self, path, text):
        return ["apply_patch", f"*** Begin Patch\n*** Add File: {path}\n+{text}\n*** End Patch\n"]

    def spawn(self, task):
        wait = ["multi_agent_v1.wait_agent", {"targets": ["AGENT_ID"], "timeout_ms": 120_000}]
        return [[["multi_agent_v1.spawn_agent", {"message": f"TASK:{task}"}]], [wait]]


class Gemini(CodingAgent):
    runtime, program, model = "gemini", "gemini", "gemini-2.5-pro"

    def prepare(self):
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        }
        (self.home / ".gemini").mkdir()
        (self.home / ".gemini/settings.json").write_text(json.dumps(settings))
        return {
            "GOOGLE_GEMINI_BASE_URL": "MODEL_URL",
            "GEMINI_API_KEY": "dummy",
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
            "GEMINI_CLI_NO_RELAUNCH": "true",
        }

    def command(self, prompt, flags):
        resume = ["--resume", self.session] if self.session else []
        return ["gemini", "-m", self.model, "--yolo", "-o", "stream-json", *resume, *flags, "-p", prompt]

    def results(self, task):
        parts = (part for message in self.heard(task)["contents"] for part in message["parts"])
        answers = (part["functionResponse"]["response"] for part in parts if "functionResponse" in part)
        return ["\n".join(map(str, answer.values())) for answer in answers]

    def add_shop(self, effects):
        path = self.home / ".gemini/settings.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {"mcpServers": {"shop": shop_server(effects)}}))
        return [], "mcp_shop_refund"

    def shell(self, command):
        return ["run_shell_command", {"command": command}]

    def write(self, path, text):
        return ["write_file", {"file_path": str(self.workspace / path), "content": text}]

    def spawn(self, task):
        return [[["invoke_agent", {"agent_name": "generalist", "prompt": f"TASK:{task}"}]]]
