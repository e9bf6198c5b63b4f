"""What the sandbox gives every command, whatever the plan grants."""

from planchain._home import is_loopback
from planchain_schemas.effects import Effect

SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/sys", "/nix/store")
PRIVATE_FOLDERS = ("/tmp", "/var/tmp", "/dev", "/proc")


def in_sandbox(effect: Effect, workspace: str) -> Effect:
    """An effect on what the sandbox provides needs no grant. It is restricted all the same."""
    if effect.kind == "shell":
        return effect
    if effect.kind == "fetch":
        provided = is_loopback(effect.host.strip("[]"))  # a server outside is judged when the connection is made
    else:
        folders = (*PRIVATE_FOLDERS, *SYSTEM_FOLDERS) if effect.kind == "read" else PRIVATE_FOLDERS
        path = f"{effect.path}/"
        provided = path.startswith(tuple(f"{folder}/" for folder in folders)) and not path.startswith(f"{workspace}/")
    return effect.model_copy(update={"possible": True, "vouched": False}) if provided else effect
