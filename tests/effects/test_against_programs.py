"""The contracts against the real programs, which are given only names inside a scratch folder."""

import os
import random
import subprocess

from support.effects import make_files, shell

# No name and no link has `..` or starts with a slash.
FILES = {"a": "1", "b": "2", "d/a": "3", "d/e/b": "4", "g/": "", "to-a": "-> a", "to-d": "-> d", "d/to-e": "-> e"}
NAMES = ["a", "b", "d", "d/", "d/.", "d/a", "d/e", "d/to-e", "g", "new", "new/a", "to-a", "to-d", "to-d/", "d/*", "*"]
ONE_NAME = ["rm", "rm -r", "mkdir -p", "touch", "echo 5 >", "echo 6 | tee", "sed -i s/^/7/", "sed -i.b s/^/8/", "cd"]
TWO_NAMES = ["mv", "mv -T", "mv -t", "cp", "cp -r", "cp -a", "cp -rT", "cp -r -t", "ln", "ln -f", "ln -s", "ln -sfn"]
SED_SCRAPS = [*"sy/|[]^\\\n;{}#:abicp1,$! ", "s/a/b/", "/a/", "w f", "r f", "e", "[:alpha:]", "\\\n", "a\\"]


def snapshot(root):
    """What is under each real name. Symlinks are not followed."""
    found = {}
    for folder, folders, files in os.walk(root):
        for path in (root / folder / name for name in (*folders, *files)):
            content = path.readlink() if path.is_symlink() else None if path.is_dir() else path.read_text()
            found[str(path.relative_to(root))] = content
    return found


def command(generator):
    if generator.random() < 0.4:
        return f"{generator.choice(ONE_NAME)} {generator.choice(NAMES)}"
    return " ".join([generator.choice(TWO_NAMES), *generator.choices(NAMES, k=2)])


def misses(line, workspace):
    """The files that the line changed and that are not among its writes; None if it is unreadable."""
    make_files(workspace, FILES)
    result = shell(workspace, line)
    if result.fault:
        return None
    before = snapshot(workspace)
    subprocess.run(["bash", "-c", line], cwd=workspace, input=b"", capture_output=True, timeout=60)
    changed = {name for name, _ in before.items() ^ snapshot(workspace).items()}
    writes = result.names("write")
    # The folders on the way to a new file are not effects of their own.
    return {name for name in changed - writes if not any(write.startswith(name + "/") for write in writes)}


def test_no_changed_file_is_missed(tmp_path):
    generator = random.Random(0)
    lines = ["; ".join(command(generator) for _ in range(generator.randint(1, 3))) for _ in range(200)]
    missed = [(line, misses(line, tmp_path.resolve() / str(number))) for number, line in enumerate(lines)]
    assert [(line, names) for line, names in missed if names] == []
    assert sum(names is not None for _, names in missed) > 100


def uses_files(script, workspace):
    """In its sandbox, GNU sed refuses such a script while it compiles it."""
    sed = ["sed", "--sandbox", "-e", script]
    ran = subprocess.run(sed, cwd=workspace, env={**os.environ, "LC_ALL": "C"}, input=b"", capture_output=True)
    return b"sandbox" in ran.stderr


def test_no_sed_script_that_uses_files_is_readable(tmp_path):
    generator = random.Random(0)
    scripts = ["".join(generator.choices(SED_SCRAPS, k=generator.randint(1, 7))) + "w f" for _ in range(2000)]
    readable = [script for script in scripts if not shell(tmp_path, f"sed -e '{script}'").fault]
    assert uses_files("w f", tmp_path)
    assert [script for script in readable if uses_files(script, tmp_path)] == []
    assert len(readable) > 100
