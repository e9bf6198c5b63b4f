"""Small faults in a module's functions, made in memory, and probes that tell which tests could notice each one."""

import ast
import contextlib
import gc
import operator
from collections import Counter, defaultdict
from pathlib import Path
from types import CodeType, FunctionType
from typing import NamedTuple

BOUNDARIES = {ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt}
OPERATORS = {ast.Add: ast.Sub, ast.Sub: ast.Add, ast.LShift: ast.RShift, ast.RShift: ast.LShift}
NAMES = {"min": "max", "max": "min", "any": "all", "all": "any", "strict": "loose", "loose": "strict"}
NAMES |= {"fullmatch": "match", "rpartition": "partition"}
UNCHANGED = (ast.JoinedStr, ast.Raise, ast.arguments, ast.pattern)  # wording, and what cannot hold a probe

seen = set()  # (site, event)


class Mutant(NamedTuple):
    name: str
    line: int
    function: ast.FunctionDef
    node: ast.AST
    replacement: ast.AST
    trigger: tuple[int, str]  # a test that never sees this runs exactly as it would without the fault


def changes(node, parent, field):
    """Each replacement for a node: its name, the new node, the node to watch and what must happen there."""
    is_test = field in ("test", "ifs", "guard")
    if isinstance(node, ast.BoolOp):
        for value in node.values:
            rest = [other for other in node.values if other is not value]
            event = "true" if isinstance(node.op, ast.Or) else "false"
            new = ast.BoolOp(node.op, rest) if rest[1:] else rest[0]
            if value is node.values[-1] and not is_test:
                event = "reached"
            yield f"without `{ast.unparse(value)}`", new, value, event
    elif is_test or (isinstance(node, ast.Compare) and not isinstance(parent, ast.BoolOp)):
        yield "never", ast.Constant(False), node, "true"
        if not (isinstance(parent, ast.If) and isinstance(parent.body[0], ast.Raise)):  # that would only refuse more
            yield "always", ast.Constant(True), node, "false"
    if field == "iter":
        yield "first only", call("_only_first", node), node, "several"
    match node:
        case ast.Compare(ops=ops):
            for at, op in enumerate(ops):
                if other := BOUNDARIES.get(type(op)):
                    new = ast.Compare(node.left, [*ops[:at], other(), *ops[at + 1 :]], node.comparators)
                    yield ast.unparse(new), new, node, "reached" if ops[1:] else "equal"
        case ast.Expr(value=ast.Call() | ast.Yield() | ast.YieldFrom()) | ast.AugAssign():
            yield "removed", ast.If(ast.Constant(False), [node], []), node, "reached"
        case ast.Assign(targets=[ast.Attribute() | ast.Subscript()]):
            yield "removed", ast.Pass(), node, "reached"
        case ast.Break() | ast.Continue():
            yield "swapped", ast.Continue() if isinstance(node, ast.Break) else ast.Break(), node, "reached"
        case ast.Constant(value=int(value)):
            new = ast.Constant(not value if isinstance(value, bool) else value + 1)
            yield ast.unparse(new), new, node, "reached"
        case ast.BinOp(op=op) if type(op) in OPERATORS:
            new = ast.BinOp(node.left, OPERATORS[type(op)](), node.right)
            yield ast.unparse(new), new, node, "reached"
        case ast.Name(id=name, ctx=ast.Load()) if name in NAMES and field == "func":
            yield NAMES[name], ast.Name(NAMES[name], ast.Load()), node, "reached"
        case ast.Attribute(attr=name, ctx=ast.Load()) if name in NAMES:
            yield NAMES[name], ast.Attribute(node.value, NAMES[name], ast.Load()), node, "reached"
        case ast.Call(func=ast.Name(id="keyed"), args=[key, *parts]):
            for part in parts:
                new = ast.Call(node.func, [key, *(other for other in parts if other is not part)], [])
                yield f"without `{ast.unparse(part)}`", new, node, "reached"
        case ast.Tuple(ctx=ast.Load()) | ast.List(ctx=ast.Load()) if node.elts[1:] and is_collection(node, field):
            for item in node.elts:
                new = type(node)([other for other in node.elts if other is not item], ast.Load())
                yield f"without `{ast.unparse(item)}`", new, node, "reached"


def is_collection(node, field):
    return field in ("iter", "comparators") or any(isinstance(item, ast.Starred) for item in node.elts)


def call(name, *args):
    return ast.Call(
        ast.Name(name, ast.Load()), [it if isinstance(it, ast.AST) else ast.Constant(it) for it in args], []
    )


def _probe_watch(site, event, value):
    if event == "reached" or bool(value) is (event == "true"):
        seen.add((site, event))
    return value


def _probe_compare(site, name, left, right):
    if left == right:
        seen.add((site, "equal"))
    return getattr(operator, name)(left, right)


def _probe_several(site, items):
    for position, item in enumerate(items):
        if position:
            seen.add((site, "several"))
        yield item


def _only_first(items):
    for item in items:
        return [item]
    return []


def rebuilt(node, replace):
    """A copy of the tree, with `replace(original, copy)` in place of each node."""
    if isinstance(node, list):
        return [rebuilt(item, replace) for item in node]
    if not isinstance(node, ast.AST):
        return node
    copy = type(node)(**{field: rebuilt(value, replace) for field, value in ast.iter_fields(node)})
    return replace(node, ast.copy_location(copy, node))


def sites(node):
    for field, value in ast.iter_fields(node):
        if field in ("annotation", "returns", "decorator_list"):
            continue
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, ast.AST) and not isinstance(child, UNCHANGED):
                yield child, node, field
                yield from sites(child)


class Module:
    """An imported module, whose functions can be given other code."""

    def __init__(self, module, name, live):
        self.name, self._file, self._live = name, module.__file__, live[module.__file__]
        for helper in (_probe_watch, _probe_compare, _probe_several, _only_first):
            assert not hasattr(module, helper.__name__), "a helper would replace one of the module's own names"
            setattr(module, helper.__name__, helper)
        self._owners, self._watched, self.mutants = {}, defaultdict(set), []
        for top in ast.parse(Path(self._file).read_text()).body:
            for function in top.body if isinstance(top, ast.ClassDef) else [top]:
                if isinstance(function, ast.FunctionDef):
                    self._owners[function] = top if top is not function else None
                    self._add(function)

    def _add(self, function):
        owner, repeats = self._owners[function], Counter()
        where = f"{self.name} {owner.name + '.' if owner else ''}{function.name}"
        for node, parent, field in sites(function):
            for label, new, watched, event in changes(node, parent, field):
                shown = parent if isinstance(node, ast.Constant | ast.Name) and field != "test" else node
                name = f"{where}: {ast.unparse(shown).splitlines()[0][:110]} => {label[:90]}"
                repeats[name] += 1
                name += f" ({repeats[name]})" if repeats[name] > 1 else ""
                self._watched[watched].add(event)
                self.mutants.append(Mutant(name, node.lineno, function, node, new, (id(watched), event)))

    def mutate(self, mutant):
        self._install(mutant.function, lambda node, copy: mutant.replacement if node is mutant.node else copy)

    @contextlib.contextmanager
    def probed(self):
        for function in self._owners:
            self._install(function, self._probe)
        yield
        for function in self._owners:
            self._install(function, lambda _, copy: copy)

    def _probe(self, node, copy):
        events = self._watched.get(node, set())
        if isinstance(node, ast.stmt) and events:
            return ast.If(call("_probe_watch", id(node), "reached", True), [copy], [])
        if "equal" in events:
            name = type(node.ops[0]).__name__.lower().replace("te", "e")
            copy = call("_probe_compare", id(node), name, copy.left, copy.comparators[0])
        for event in events - {"equal", "several"}:
            copy = call("_probe_watch", id(node), event, copy)
        return call("_probe_several", id(node), copy) if "several" in events else copy

    def _install(self, function, replace):
        tree, owner = rebuilt(function, replace), self._owners[function]
        if owner:
            tree = ast.ClassDef(owner.name, [], [], [tree], [])
        code = compile(ast.fix_missing_locations(ast.Module([tree], [])), self._file, "exec")
        for name in (owner.name, function.name) if owner else (function.name,):
            code = next(it for it in code.co_consts if isinstance(it, CodeType) and it.co_name == name)
        for live in self._live[code.co_qualname]:
            live.__code__ = code


def live_functions():
    """By file, then by name."""
    found = defaultdict(lambda: defaultdict(list))
    for item in gc.get_objects():
        if type(item) is FunctionType:
            found[item.__code__.co_filename][item.__code__.co_qualname].append(item)
    return found
