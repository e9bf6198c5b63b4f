"""What a hook is asked and what it answers, in whichever process it is judged."""

import hashlib
import json
import os
from typing import NamedTuple

from planchain._relay import DEADLINE_SECONDS as DEADLINE_SECONDS

RUNTIMES = ("claude-code", "codex", "gemini")

# No call waits on these. Exit status 2 would hide a result, erase a prompt or keep the agent from ever stopping.
_REPORTS = {
    *("SessionStart", "SessionEnd", "UserPromptSubmit", "Stop", "SubagentStart", "SubagentStop"),
    *("PostToolUse", "PostToolUseFailure", "PostToolBatch", "ConfigChange"),
    *("BeforeAgent", "AfterAgent", "AfterTool", "PreCompress"),
}
_UNHEARD = (
    "Your message may not have been heard, and then the earlier task stays in force. Mend this, and send it again."
)


class Options(NamedTuple):
    runtime: str
    plan: str
    ledger: str
    base: str  # where relative paths in these options start
    workspace: str | None  # None: where the conversation begins
    delegates: dict[str, str]  # a plan file for each type of sub-agent
    auto_allow: bool
    project: str | None = None  # conversations that begin elsewhere are left alone
    command: str = ""  # tells this hook from another that hears the same events
    nested: bool = False  # the runtime was started from an agent's shell

    def path(self, given: str) -> str:
        return os.path.join(self.base, os.path.expanduser(given))


class Reply(NamedTuple):
    status: int = 0
    stdout: str = ""
    stderr: str = ""
    if_unread: str = ""  # why the call is blocked instead, should the runtime be unable to read `stdout`


def short_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]


def failure(error: BaseException, event: bytes) -> Reply:
    """Blocks, unless the event is known to be a mere report."""
    cause = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in (str(error) or repr(error))[:2000]).rstrip(".")
    try:
        if (name := json.loads(event)["hook_event_name"]) in _REPORTS:
            if name in ("UserPromptSubmit", "BeforeAgent"):  # not every runtime shows what a failed hook printed
                return Reply(stdout=json.dumps({"systemMessage": f"Planchain: {cause}. {_UNHEARD}"}) + "\n")
            return Reply(1, stderr=f"Planchain: {cause}.\n")
    except (ValueError, LookupError, TypeError, RecursionError):
        pass
    return Reply(2, stderr=f"Not run: Planchain could not decide: {cause}. Nothing was executed. Tell the user.\n")
