"""Derives effects for tests, each time checking that the recorded facts give the same result as the disk."""

import os

from planchain._effects import Disk, LiveDisk, read_call
from planchain_schemas.details import Call, Facts
from planchain_schemas.effects import Reading
from planchain_schemas.scope import Argument, Contract

HOME = "/home/nobody-here"


def make_files(root, files):
    """A name that ends in a slash is a folder, and content that starts with `-> ` is a symlink."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if name.endswith("/"):
            path.mkdir(exist_ok=True)
        elif content.startswith("-> "):
            path.symlink_to(content[3:])
        else:
            path.write_text(content)


class Result:
    def __init__(self, workspace, args, *arguments, directory=None, **wanted):
        call, contract = Call(tool="tool", args=args), Contract(arguments=arguments)
        disk = LiveDisk(directory)
        self.workspace = str(workspace)
        derived = read_call(call, contract, disk, workspace=self.workspace, home=HOME, **wanted)
        self.effects, self.fault, self.paths, self.urls = derived
        self.facts = disk.facts() and Facts.from_bytes(disk.facts().to_bytes())
        if disk.selections:
            listings = {key: tuple(names) for key, names in disk.selections.items()} | (self.facts.beneath or {})
            self.facts = self.facts.model_copy(update={"beneath": listings})
        replayed = read_call(call, contract, Disk(self.facts), workspace=self.workspace, home=HOME, **wanted)
        assert replayed == derived
        Reading(salt=bytes(16), effects=self.effects, fault=self.fault).to_bytes()

    def of(self, kind):
        return [effect for effect in self.effects if effect.kind == kind]

    def names(self, kind):
        """Every real path that counts, relative to the workspace if it lies there."""
        paths = set()
        for effect in self.of(kind):
            beneath = self.facts.beneath[effect.beneath] if effect.beneath else ()
            paths |= {effect.path, *(os.path.join(effect.path, name) for name in beneath)}
        return {"." if path == self.workspace else path.removeprefix(self.workspace + "/") for path in paths}

    @property
    def commands(self):
        return [" ".join(word if isinstance(word, str) else "?" for word in e.words) for e in self.of("shell")]


def shell(workspace, line, **options):
    return Result(workspace, {"command": line}, Argument(name="command", role="shell"), **options)
