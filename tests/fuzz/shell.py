"""Fuzzes the shell reader. Lines are only read, against a small made-up disk; nothing is run or opened.

python tests/fuzz/shell.py -max_total_time=600 -timeout=120 -max_len=200 -len_control=0
"""

import sys

import atheris

with atheris.instrument_imports(include=["planchain._effects"]):
    import planchain._effects.shell  # noqa: F401 (it is otherwise imported on first use, uninstrumented)
    from planchain._effects import read_call
    from planchain._effects.disk import fits

from planchain_schemas.details import Call
from planchain_schemas.effects import Reading
from planchain_schemas.scope import Argument, Contract

CONTRACT = Contract(arguments=[Argument(name="command", role="shell")])
LINKS = {"/w/l": "d", "/w/d/up": "..", "/w/loop": "loop"}
FOLDERS = ("/", "/w", "/w/d")
PATHS = ("/w", "/w/d", "/w/a", "/w/d/.b", *LINKS)
# Each byte from 128 up stands for one of these, so that mutations reach the programs' contracts.
PHRASES = [
    *(
        " && ",
        " || ",
        " | ",
        "; ",
        "\n",
        "\\\n",
        "$(",
        "${",
        "$((",
        "$'",
        "<(",
        " <<E\n",
        " <<-'E'\n",
        "\nE\n",
        " <<< ",
    ),
    *("if ", "; then ", "; elif ", "; else ", "; fi", "{ ", "; }", "! ", "[[ ", " ]]", "[ ", "for ", "; do ", "case "),
    *("cd ", "pushd ", "popd", "exit ", "exec ", "eval ", "command ", "source ", "export ", "set ", "printf ", "wait "),
    *("env ", "sudo ", "time ", "timeout 1 ", "xargs ", "bash -c ", "sh -c ", "find ", " -exec ", " {} ", " \\; "),
    *("cat ", "grep ", "rg ", "sed ", "tee ", "rm ", "mv ", "cp ", "ln ", "mkdir ", "curl ", "wget ", "apply_patch "),
    *(" -r ", " -R ", " -s ", " -i", " -I", " -O ", " -F ", " -d ", " -t ", " -L ", " -- ", " -delete ", " 2>&1", " >"),
    *(" a ", " d ", " l ", "d/", "../", "loop", "~/", "{a,b}", "{1..3}", "[ab]", "A=", "s/a/b/", "é", "/dev/null"),
    *("**/", "head -5", " >&", "\"$(cat <<'E'\n", '\nE\n)"'),
    *("https://a.example/", "*** Begin Patch\n", "*** Update File: ", "\n*** Move to: ", "\n*** End Patch"),
]


class SmallDisk:
    directory = None

    def target(self, path):
        return LINKS.get(path)

    def is_folder(self, path):
        return path in FOLDERS

    def beneath(self, folder, paths=PATHS):
        prefix = folder.rstrip("/") + "/"
        return tuple(path.removeprefix(prefix) for path in paths if path.startswith(prefix))

    def links(self, folder):
        return self.beneath(folder, LINKS)

    def matches(self, folder, pattern):
        return tuple(name for name in self.beneath(folder) if "/" not in name and fits(name, pattern))


def read(data):
    line = "".join(chr(byte) if byte < 128 else PHRASES[(byte - 128) % len(PHRASES)] for byte in data)
    derived = read_call(Call(tool="bash", args={"command": line}), CONTRACT, SmallDisk(), workspace="/w", home="/h")
    assert derived.effects or derived.fault
    Reading(salt=bytes(16), effects=derived.effects, fault=derived.fault).to_bytes()


if __name__ == "__main__":
    atheris.Setup(sys.argv, read)
    atheris.Fuzz()
