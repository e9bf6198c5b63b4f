"""Private keys: PKCS#8 PEM files with mode 0600, made on first use.

An encrypted file names its public half on a line before the PEM block, so that listing keys needs no passphrase.
"""

import contextlib
import functools
import hashlib
import os
import re
from collections.abc import Container
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from nacl.bindings import crypto_sign, crypto_sign_seed_keypair

from planchain._errors import LedgerError, PlanchainError
from planchain._files import write_whole
from planchain_schemas.keys import did_key

from .passphrases import passphrase_of

_MAX_FILE_BYTES = 2**16
_ENCRYPTED = b"-----BEGIN ENCRYPTED PRIVATE KEY-----"
_PUBLIC_HALF = re.compile(rb"Public key: (did:key:\w+)")


class LocalKey:
    """A `Signer` whose key is in this process."""

    def __init__(self, seed: bytes | None = None) -> None:
        self._seed = seed or os.urandom(32)
        public, self._secret = crypto_sign_seed_keypair(self._seed)
        self.key_id = did_key(public)

    def sign(self, payload: bytes) -> bytes:
        return crypto_sign(payload, self._secret)[:64]

    @classmethod
    def load(cls, path: Path) -> "LocalKey":
        """An encrypted key takes its passphrase from the environment or, in the command line, from the terminal."""
        pem = _read(path)
        return cls(_unlocked_seed(path, pem, passphrase_of(path)) if _ENCRYPTED in pem else _seed(path, pem, None))

    def save(self, path: Path, *, sync: bool = True, passphrase: bytes | None = None, replace: bool = False) -> None:
        """Without `replace`, an existing file raises `FileExistsError`."""
        encoding = serialization.Encoding.PEM if passphrase is None else serialization.Encoding.DER
        content = Ed25519PrivateKey.from_private_bytes(self._seed).private_bytes(
            encoding, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        if passphrase is not None:
            from .pkcs8 import encrypted_pem

            content = f"Public key: {self.key_id}\n".encode() + encrypted_pem(content, passphrase)
        write_whole(path, [content], replace=replace, sync=sync)


def short_digest(name: str) -> str:
    """Any text, as the name of a file."""
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()[:32]


def is_encrypted(path: Path) -> bool:
    return _ENCRYPTED in _read(path)


def public_half(path: Path) -> str | None:
    """With no passphrase. None for a key that another program encrypted."""
    return public_half_of(_read(path), path)


def public_half_of(pem: bytes, path: Path) -> str | None:
    if _ENCRYPTED not in pem:
        return LocalKey(_seed(path, pem, None)).key_id
    return _stated_half(pem)


def _stated_half(pem: bytes) -> str | None:
    return stated[1].decode() if (stated := _PUBLIC_HALF.search(pem)) else None


def _exists(path: Path) -> bool:
    """True where the disk will not say, so that reading the key reports why."""
    try:
        path.stat()
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
    return True


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_MAX_FILE_BYTES)
    except OSError as error:
        raise PlanchainError(f"cannot read the key {path}: {error.strerror}") from None


def _seed(path: Path, pem: bytes, passphrase: bytes | None) -> bytes:
    try:
        key = serialization.load_pem_private_key(pem, passphrase)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        if passphrase is None:
            raise PlanchainError(f"{path} is not a private key in PEM form") from None
        raise PlanchainError(f"the passphrase does not open {path}: it is wrong, or the file is damaged") from None
    if not isinstance(key, Ed25519PrivateKey):
        raise PlanchainError(f"{path} is not an Ed25519 key")
    return key.private_bytes_raw()


@functools.lru_cache(maxsize=8)  # unlocking is slow on purpose, and an owner's key is read anew for each signature
def _unlocked_seed(path: Path, pem: bytes, passphrase: bytes) -> bytes:
    seed = _seed(path, pem, passphrase)
    if (stated := _stated_half(pem)) not in (None, key_id := LocalKey(seed).key_id):
        raise PlanchainError(f"{path} was changed: it holds the key {key_id}, but its first line says {stated}")
    return seed


class KeyFolder:
    """`NAME.pem` for the owner, the log and named keys; `agents/` for the keys that runs make for themselves."""

    def __init__(self, folder: Path, *, sync: bool = True) -> None:
        self.folder, self._sync = folder, sync

    def path(self, name: str) -> Path:
        return self.folder / f"{name}.pem"

    def named(self, name: str, *, create: bool) -> LocalKey:
        if create and not _exists(self.path(name)):
            with contextlib.suppress(FileExistsError):  # another process was first
                self.save(LocalKey(), self.path(name))
        return LocalKey.load(self.path(name))

    def save_agent(self, key: LocalKey) -> None:
        self.save(key, self._agent_path(key.key_id))

    def holder_path(self, log: str, agent: str) -> Path:
        """Of the file that says which key to show a server for this agent."""
        return self.folder / "holders" / short_digest(log) / short_digest(agent)

    def discard_agent(self, key_id: str) -> None:
        self._agent_path(key_id).unlink(missing_ok=True)

    def agent(self, key_id: str) -> LocalKey | None:
        """An agent's key is one that a run made, or a named one whose public half was given to `delegate(to=…)`."""
        if _exists(path := self._agent_path(key_id)):
            return LocalKey.load(path)
        return self.among([key_id])

    def among(self, key_ids: Container[str]) -> LocalKey | None:
        """The first named key that is one of these, other than the owner's and the log's."""
        for path in sorted(self.folder.glob("*.pem")):
            if path.stem not in ("owner", "log"):
                with contextlib.suppress(PlanchainError):
                    if (public_half(path) or "") in key_ids:
                        break
        else:
            return None
        return LocalKey.load(path)

    def _agent_path(self, key_id: str) -> Path:
        return self.folder / "agents" / f"{key_id.removeprefix('did:key:')}.pem"

    def save(self, key: LocalKey, path: Path, passphrase: bytes | None = None) -> None:
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.parent.mkdir(mode=0o700, exist_ok=True)
            key.save(path, sync=self._sync, passphrase=passphrase)
        except FileExistsError:
            raise
        except OSError as error:
            raise LedgerError(f"cannot write a key in {path.parent}: {error.strerror}") from None
