"""Private keys: PKCS#8 PEM files with mode 0600, made on first use."""

import contextlib
import os
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from nacl.bindings import crypto_sign, crypto_sign_seed_keypair

from planchain_schemas._keys import did_key

from ._errors import LedgerError, PlanchainError
from ._files import write_whole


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
        try:
            key = serialization.load_pem_private_key(path.read_bytes(), password=None)
        except OSError as error:
            raise PlanchainError(f"cannot read the key {path}: {error.strerror}") from None
        except (ValueError, TypeError, UnsupportedAlgorithm):
            raise PlanchainError(f"{path} is not a private key in PEM form") from None
        if not isinstance(key, Ed25519PrivateKey):
            raise PlanchainError(f"{path} is not an Ed25519 key")
        return cls(key.private_bytes_raw())

    def save(self, path: Path, *, sync: bool = True) -> None:
        """Never replaces a key: raises `FileExistsError`."""
        pem = Ed25519PrivateKey.from_private_bytes(self._seed).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        write_whole(path, [pem], replace=False, sync=sync)


class KeyFolder:
    """`NAME.pem` for the owner, the log and named keys; `agents/` for the keys that runs make for themselves."""

    def __init__(self, folder: Path, *, sync: bool = True) -> None:
        self.folder, self._sync = folder, sync

    def path(self, name: str) -> Path:
        return self.folder / f"{name}.pem"

    def named(self, name: str, *, create: bool) -> LocalKey:
        if create and not self.path(name).exists():
            with contextlib.suppress(FileExistsError):  # another process was first
                self._save(LocalKey(), self.path(name))
        return LocalKey.load(self.path(name))

    def new_agent(self) -> LocalKey:
        self._save(key := LocalKey(), self._agent_path(key.key_id))
        return key

    def discard_agent(self, key_id: str) -> None:
        self._agent_path(key_id).unlink(missing_ok=True)

    def agent(self, key_id: str) -> LocalKey | None:
        """An agent's key is one that a run made, or a named one whose public half was given to `delegate(to=…)`."""
        if (path := self._agent_path(key_id)).exists():
            return LocalKey.load(path)
        for path in sorted(self.folder.glob("*.pem")):
            if path.stem not in ("owner", "log"):
                with contextlib.suppress(PlanchainError):
                    if (key := LocalKey.load(path)).key_id == key_id:
                        return key
        return None

    def _agent_path(self, key_id: str) -> Path:
        return self.folder / "agents" / f"{key_id.removeprefix('did:key:')}.pem"

    def _save(self, key: LocalKey, path: Path) -> None:
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.parent.mkdir(mode=0o700, exist_ok=True)
            key.save(path, sync=self._sync)
        except FileExistsError:
            raise
        except OSError as error:
            raise LedgerError(f"cannot write a key in {path.parent}: {error.strerror}") from None
