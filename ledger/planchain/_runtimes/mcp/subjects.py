"""What a request asks for, in a form that the plan and the server cannot read differently."""

import json
import posixpath
import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlsplit

from planchain_schemas.errors import Malformed
from planchain_schemas.scope import Argument, Contract
from planchain_verifier.explain import printable
from planchain_verifier.rules import Lineage

from .messages import PROMPT, READ, Json, check_case, member

READ_FILE = "resources/file"
FILE_CONTRACT = Contract(arguments=(Argument(name="path", role="read"),))
RESOURCE_TOOLS = (READ, READ_FILE, PROMPT)

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:")
_AMBIGUOUS = re.compile(r"[\x00-\x1f\x7f\\]|/\.\.?([/?#]|$)")
_DELIMITERS = re.compile(r"(%(?:2F|3F|23|25))", re.IGNORECASE)  # decoding one would make it another URI


class Subject(NamedTuple):
    tool: str
    args: Json | Malformed  # the ledger logs the second as a denial


def tool_subject(lineage: Lineage, params: Json, schemas: dict[str, Json]) -> Subject:
    tool, args = params.get("name"), params.get("arguments")
    if not isinstance(tool, str):
        return Subject("?", Malformed("a tool's name must be text"))
    try:
        if tool in RESOURCE_TOOLS:
            raise Malformed("this name is kept for resources and prompts")
        if not isinstance(args, dict | None):
            raise Malformed("the arguments must be a JSON object")
        _check_arguments(args or {}, lineage.tool(tool).arguments_read, schemas.get(tool, {}))
        return Subject(tool, _with_full_paths(lineage, tool, args or {}))
    except Malformed as error:
        return Subject(tool, error)
    except RecursionError:
        return Subject(tool, Malformed("the arguments are nested too deeply"))


def resource_subject(lineage: Lineage, params: Json) -> Subject:
    uri = params.get("uri")
    if not isinstance(uri, str) or not _SCHEME.match(uri):
        return Subject(READ, Malformed("a resource's URI must be text that starts with a scheme"))
    if uri != uri.strip() or _AMBIGUOUS.search(unquote(uri)):
        return Subject(READ, Malformed("servers disagree on `.`, `..`, backslashes and control characters in a URI"))
    if not uri.lower().startswith("file:"):
        if "\ufffd" in unquote(uri) or unquote(unquote(uri)) != unquote(uri):
            return Subject(READ, Malformed("servers disagree on a URI that is encoded twice, or not in UTF-8"))
        return Subject(READ, {"uri": _decoded(uri)})
    if lineage.contract(READ_FILE) != FILE_CONTRACT:  # as a mere call, it would pass the plan's `deny: read`
        return Subject(READ_FILE, Malformed(f"this run's plan lacks `tools: {{{READ_FILE}: {{read: path}}}}`"))
    if not uri.lower().startswith("file:///") or re.search(r"(?i)[?#]|%2f", uri) or "\ufffd" in unquote(uri):
        return Subject(READ_FILE, Malformed("write a file's URI as file:///PATH, with no host, query or fragment"))
    return Subject(READ_FILE, {"uri": uri, "path": unquote(urlsplit(uri).path)})


def other_spellings(uri: str) -> set[str]:
    """What a server may take a URI for, and how a plan's author may have written it."""
    bare = re.split(r"[?#]", uri)[0]
    shapes = {uri, uri.partition("#")[0], bare, bare.rstrip("/")}
    shapes |= {re.sub(r"^[^/]*//[^/?#]*", lambda start: start[0].lower(), shape) for shape in shapes}
    encoded = {quote(unquote(shape), safe=":/?#[]@!$&'()*+,;=") for shape in shapes}
    return {*shapes, *encoded, *map(_decoded, shapes), *map(unquote, shapes)} - {_decoded(uri)}


def prompt_subject(params: Json) -> Subject:
    name, args = params.get("name"), params.get("arguments")
    if not isinstance(name, str) or not isinstance(args, dict | None):
        return Subject(PROMPT, Malformed("a prompt needs a name, and its arguments must be a JSON object"))
    return Subject(PROMPT, {"name": name, "arguments": args or None})


def _decoded(uri: str) -> str:
    scheme, _, rest = uri.partition(":")
    parts = (part.upper() if _DELIMITERS.fullmatch(part) else unquote(part) for part in _DELIMITERS.split(rest))
    return f"{scheme.lower()}:{''.join(parts)}"


def _check_arguments(args: Json, judged: set[str], schema: Json) -> None:
    declared = member(schema, "properties")
    check_case(args, judged | declared.keys())
    nested = {name for part in _objects(schema) for name in member(part, "properties")}
    for name in judged & args.keys():
        for part in _objects(args[name]):
            check_case(part, nested)
        if member(declared, name).get("type") != "string" and _spells_a_structure(args[name]):
            raise Malformed(
                f"the argument {printable(name, 100)!r} is text that holds JSON, which the server may unpack; "
                "send the value itself"
            )


def _spells_a_structure(value: object) -> bool:
    """The Python SDK turns such text into a list, a map or null, unless the parameter is declared as text."""
    if not isinstance(value, str):
        return False
    try:
        return isinstance(json.loads(value), list | dict | None)
    except ValueError:
        return False


def _objects(value: object) -> Iterator[Json]:
    waiting = [value]
    while waiting:
        if isinstance(item := waiting.pop(), dict):
            yield item
            waiting += item.values()
        elif isinstance(item, list):
            waiting += item


def _with_full_paths(lineage: Lineage, tool: str, args: Json) -> Json:
    """A server may start a relative path anywhere: the filesystem server uses whichever root the client gave it."""
    contract, workspace = lineage.contract(tool), lineage.root.workspace
    arguments = contract.arguments if contract else ()
    for argument in arguments:
        if argument.role == "directory" and (given := args.get(argument.name) or argument.default):
            return args | {argument.name: _rooted(given, workspace, None)}  # the other paths start there
    rooted = {
        name: _rooted(value, workspace, paths)
        for name, value in args.items()
        if (paths := lineage.tool(tool).texts_to_read({name: value}).get("path"))
    }
    for argument in arguments:
        value = args.get(argument.name)
        if argument.role in ("read", "write") and (value := argument.default if value in (None, []) else value):
            rooted[argument.name] = _rooted(value, workspace, None)
    return args | rooted


def _rooted(value: Any, workspace: str, only: Collection[str] | None) -> Any:
    if isinstance(value, list):
        return [_rooted(item, workspace, only) for item in value]
    if isinstance(value, dict):
        return {name: _rooted(item, workspace, only) for name, item in value.items()}
    # An empty path or a `~` stays as it is, for the ledger to refuse.
    if isinstance(value, str) and value[:1] not in ("", "~") and (only is None or value in only):
        return workspace if value == "." else posixpath.join(workspace, value)
    return value
