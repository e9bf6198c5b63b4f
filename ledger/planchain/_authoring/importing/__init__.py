"""Drafts a plan from a coding agent's own permission rules. No rule is carried over wider than it was."""

from pathlib import Path

from planchain._errors import PlanchainError

from . import claude_code, codex, gemini
from .draft import Draft, Omission

__all__ = ["Draft", "Omission", "draft_from_permissions"]

_READERS = {".json": claude_code.read, ".rules": codex.read, ".toml": gemini.read}


def draft_from_permissions(path: Path) -> Draft:
    if (read := _READERS.get(path.suffix.lower())) is None:
        raise PlanchainError(f"{path} is not Claude Code's settings (.json), Codex's .rules or a Gemini policy (.toml)")
    try:
        draft = read(path.read_text(encoding="utf-8-sig"), path)
    except (ValueError, SyntaxError, RecursionError, MemoryError) as error:
        raise PlanchainError(f"cannot read {path}: {error}") from None
    draft.mend()
    return draft
