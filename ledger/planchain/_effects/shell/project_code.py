"""Whether a command may run code that the agent could have written, whose own effects are not seen."""

import posixpath

from planchain_schemas.effects import ShellEffect

from .contracts import contract_of

_INERT = "cd pushd popd pwd ls stat which echo printf sleep test [ true false basename dirname realpath tr"


def runs_project_code(effect: ShellEffect) -> bool:
    """True unless the program is known not to. What a wrapper runs is an effect of its own, to be asked about too."""
    name = effect.words[0] if effect.words else None
    if effect.assignments or not isinstance(name, str) or posixpath.dirname(name) not in ("", "/bin", "/usr/bin"):
        return True
    if (program := contract_of(name)) is None:
        return name not in _INERT.split()
    return program.acts == "shell" and effect.words[1:2] not in (("-c",), ("-lc",))
