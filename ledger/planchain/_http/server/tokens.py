"""Revocable tokens. The ledger keeps only their digests, among its settings, where every replica sees a change."""

import hashlib
import secrets
from typing import Literal, TypeAlias

from pydantic import BaseModel, TypeAdapter

from planchain._errors import PlanchainError
from planchain._writer.keeper import Keeper
from planchain._writer.stores.sql import SqlStore

TokenRole: TypeAlias = Literal["auditor", "approver", "monitor"]


class Token(BaseModel, frozen=True):
    name: str
    role: TokenRole
    key: str | None = None  # an approver's, which decides the runs that they see
    created: int
    expires: int | None = None


_TOKENS = TypeAdapter(dict[str, Token])


def read_tokens(store: SqlStore) -> dict[str, Token]:
    """By digest."""
    return _TOKENS.validate_json(store.setting("tokens") or "{}")


def token_digest(secret: str) -> str:
    """A token is 256 random bits, so a fast hash is enough."""
    return hashlib.sha256(secret.encode()).hexdigest()


def create_token(keeper: Keeper, token: Token) -> str:
    secret = f"planchain_{secrets.token_urlsafe(32)}"
    with keeper.transaction(durable=True):
        tokens = read_tokens(keeper.store)
        if any(other.name == token.name for other in tokens.values()):
            raise PlanchainError(f"there is already a token named {token.name}; revoke it, or choose another name")
        keeper.store.set_setting("tokens", _TOKENS.dump_json(tokens | {token_digest(secret): token}).decode())
    return secret


def revoke_token(keeper: Keeper, name: str) -> None:
    with keeper.transaction(durable=True):
        tokens = read_tokens(keeper.store)
        others = {digest: token for digest, token in tokens.items() if token.name != name}
        if len(others) == len(tokens):
            raise PlanchainError(f"there is no token named {name}; `planchain token list` shows them")
        keeper.store.set_setting("tokens", _TOKENS.dump_json(others).decode())
