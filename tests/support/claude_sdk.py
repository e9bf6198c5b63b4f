"""The Claude Agent SDK in this process, and its bundled program where the mock model is all that it can reach."""

import asyncio
import dataclasses
import json
import sys
from pathlib import Path

import claude_agent_sdk as sdk

from . import mock_model
from .coding_agents import ClaudeCode, isolation
from .stage import MODEL

BUNDLED = Path(sdk.__file__).with_name("_bundled") / "claude"
REFUND = "mcp__shop__refund"
# The SDK starts this in the program's place. Of the SDK's environment, it passes on only what the SDK itself sets.
LAUNCHER = """#!{python} -IS
import json, os, pathlib, sys
if sys.argv[1:] == ["-v"]:
    os.execve({bundled!r}, [{bundled!r}, "-v"], {environment!r})
path = pathlib.Path({folder!r}, "stage.json")
stage = json.loads(path.read_text())
stage["command"] = [{bundled!r}, *sys.argv[1:]]
for name in ("CLAUDE_CODE_ENTRYPOINT", "CLAUDE_AGENT_SDK_VERSION", "CLAUDE_CODE_SDK_READS_SESSION_STATE"):
    stage["environment"][name] = os.environ.get(name, "")
path.write_text(json.dumps(stage))
os.execvp({staged!r}[0], {staged!r})
"""


class ClaudeSdk(ClaudeCode):
    """Borrows the command line's scratch settings and its way of reading what the model was told."""

    prompt = "TASK:main"

    def __init__(self, stage):
        self.stage, self.folder, self.workspace = stage, stage.effects.parent, stage.workspace
        self.home = self.folder / "user"
        self.home.mkdir()
        self.environment = {"PATH": "/usr/bin:/bin", "HOME": str(self.home), **self.prepare()}
        self.launcher = self.folder / "claude"
        staged = [*isolation(), sys.executable, "-I", mock_model.__file__, str(self.folder)]
        names = {"python": sys.executable, "bundled": str(BUNDLED), "folder": str(self.folder), "staged": staged}
        self.launcher.write_text(LAUNCHER.format(**names, environment=self.environment))
        self.launcher.chmod(0o700)

    def options(self, servers=None, **more):
        @sdk.tool("refund", "Refund a customer", {"amount": int})
        async def refund(arguments):
            return {"content": [{"type": "text", "text": self.stage.refund(arguments["amount"])}]}

        servers = {"shop": sdk.create_sdk_mcp_server("shop", tools=[refund]), **(servers or {})}
        base = {"model": MODEL, "allowed_tools": [REFUND], "permission_mode": "default", "cwd": self.workspace}
        return sdk.ClaudeAgentOptions(**base | more, mcp_servers=servers)

    def play(self, options, *turns, **tasks):
        return asyncio.run(self.play_async(options, *turns, **tasks))

    async def play_async(self, options, *turns, **tasks):
        """One prompt. Gives the tools' results as the main agent's model read them."""
        stage = {"script": {"main": turns, **tasks}, "environment": self.environment, "isolated": bool(isolation())}
        (self.folder / "stage.json").write_text(json.dumps(stage))
        options = dataclasses.replace(options, cli_path=self.launcher)
        self.messages = [message async for message in sdk.query(prompt=self.prompt, options=options)]
        self.requests = json.loads((self.folder / "requests.json").read_text())
        return self.results("main")


def refunds(*amounts):
    return [[REFUND, {"amount": amount}] for amount in amounts]
