"""Finds the programs that Planchain itself runs outside the sandbox."""

import os
import shutil

_TRUSTED = ("/usr/", "/bin/", "/opt/", "/nix/", "/run/current-system/", "/home/linuxbrew/")


def system_program(name: str) -> str | None:
    """Never from a project's own folders, where an agent could have put it."""
    folders = [folder for folder in os.get_exec_path() if f"{os.path.realpath(folder)}/".startswith(_TRUSTED)]
    return shutil.which(name, path=os.pathsep.join(folders))
