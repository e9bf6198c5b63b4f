"""The restricted files that mounts cover. One that a program outside replaces loses its mount in every sandbox."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from planchain_verifier.explain import printable

from .comparison import move_aside
from .git import adds_programs
from .mounts import Mounts


class Covered:
    """Each is held open, so that no new file can get its number."""

    def __init__(self) -> None:
        self._files: dict[str, int] = {}

    def hold(self, mounts: Mounts) -> None:
        for path, mount in mounts.items():
            if path not in self._files and mount.level < mounts.around(os.path.dirname(path))[1].level:
                with suppress(FileNotFoundError):
                    self._files[path] = os.open(path, os.O_PATH | os.O_NOFOLLOW)

    def replaced(self) -> Iterator[str]:
        for path, held in self._files.items():
            with suppress(FileNotFoundError, NotADirectoryError):
                if not os.path.samestat(os.lstat(path), os.fstat(held)):
                    yield path

    def restore_settings(self, path: str, aside: Path) -> Iterator[str]:
        """Git's settings lay open for a moment. If they now name a program, the earlier ones are put back."""
        earlier = Path(f"/proc/self/fd/{self._files[path]}")
        if earlier.is_file() and adds_programs(path, text := earlier.read_bytes()):
            place = move_aside(path, aside)
            with open(path, "xb") as file:
                file.write(text)
            yield f"{printable(path, 200)} gained a setting while confined code ran, so it was put back. See {place}."

    def release(self) -> None:
        for held in self._files.values():
            os.close(held)
        self._files = {}
