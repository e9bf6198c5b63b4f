"""Codex's rules, after codex-rs/execpolicy. They are Starlark, which is parsed here and never run."""

import ast
import re
from pathlib import Path
from typing import Any

from planchain_verifier.patterns import escape_glob

from .draft import ANY_COMMAND, Draft, Section, command

_DECISIONS: dict[str, Section] = {"allow": "allow", "prompt": "ask", "forbidden": "deny", "deny": "deny"}
_PARAMETERS = {"prefix_rule": ("pattern", "decision"), "network_rule": ("host", "protocol", "decision")}
_MAY_RESTRICT = re.compile(r"forbidden|prompt|deny|decision=[^'\"]|\*\*")
_MAX_ITEMS = 10_000


def read(text: str, path: Path) -> Draft:
    draft, names = Draft("codex", path), dict[str, Any]()
    draft.carry("allow", "Codex reads the workspace unasked", [("read", "**")])
    for statement in ast.parse(text, path.name).body:
        try:
            _carry(draft, statement, names)
        except (ValueError, TypeError, LookupError):
            names.clear()  # it may have changed any of them
            source = ast.unparse(statement)
            rule = f"line {statement.lineno}: {' '.join(source.split())}"
            section: Section = "deny" if _MAY_RESTRICT.search(source) else "allow"
            draft.omit(section, rule, "it cannot be read without running it", [ANY_COMMAND])
    return draft


def _carry(draft: Draft, statement: ast.stmt, names: dict[str, Any]) -> None:
    match statement:
        case ast.Assign(targets=[ast.Name(id=name)], value=value):
            names[name] = _value(value, names)
        case ast.For(target=ast.Name(id=name), iter=items, body=body) if not any(type(it) is ast.For for it in body):
            for names[name] in _value(items, names):  # noqa: B020
                for inner in body:
                    _carry(draft, inner, names)
        case ast.Expr(ast.Call(func=ast.Name(id="host_executable"))):
            draft.omit("allow", ast.unparse(statement), "a plan allows a program only as its pattern spells it")
        case ast.Expr(ast.Call(func=ast.Name(id=name), args=args, keywords=keywords)):
            given = dict(zip(_PARAMETERS[name], args, strict=False)) | {it.arg or "": it.value for it in keywords}
            if "" in given:
                raise ValueError("arguments from a map")
            values = {key: _value(given[key], names) for key in _PARAMETERS[name] if key in given}
            (_carry_prefix if name == "prefix_rule" else _carry_host)(draft, **values)
        case ast.Expr(ast.Constant()):
            pass
        case _:
            raise ValueError("not a rule")


def _value(node: ast.expr, names: dict[str, Any]) -> Any:
    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.Name(id=name):
            return names[name]
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_value(item, names) for item in items]
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            if len(joined := _value(left, names) + _value(right, names)) <= _MAX_ITEMS:
                return joined
    raise ValueError("not a plain value")


def _carry_prefix(draft: Draft, pattern: list[str | list[str]], decision: str = "allow") -> None:
    choices = [[word] if isinstance(word, str) else word for word in pattern]
    if not isinstance(pattern, list) or not choices or not all(choices):
        raise ValueError("not a list of words")
    if not all(isinstance(word, str) for words in choices for word in words):
        raise ValueError("not a list of words")
    globs = [",".join(map(escape_glob, words)).join("{}" if len(words) > 1 else ("", "")) for words in choices]
    rule = f"{decision}: {' '.join('|'.join(words) for words in choices)}"
    draft.carry(_DECISIONS[decision], rule, [command(globs)])


def _carry_host(draft: Draft, host: str, protocol: str, decision: str) -> None:
    section, rule = _DECISIONS[decision], f"{decision}: {protocol} to {host}"
    if section == "allow" and protocol not in ("http", "https"):
        draft.omit(section, rule, "a plan allows only http and https")
    else:
        draft.carry(section, rule, [("fetch", f"http://{host}" if protocol == "http" else host)])
