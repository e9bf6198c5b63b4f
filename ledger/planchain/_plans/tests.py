"""A plan's own `tests`. They are run by `planchain test`, and never signed."""

from typing import Any, NamedTuple, get_args

from planchain_schemas.stamps import Code

from .node import Node

VERDICTS = ("allow", "ask", "deny")


class Given(NamedTuple):
    """One thing that happens before a test's call."""

    verb: str  # `call`, which succeeds; `hear`; or `task`
    what: Any  # the tool, the user's words, or the task
    args: dict[str, Any] | None = None
    result: Any = None


class PlanTest(NamedTuple):
    verdict: str
    tool: str
    args: dict[str, Any]
    code: str | None = None
    given: tuple[Given, ...] = ()
    name: str | None = None
    line: int | None = None
    params: dict[str, Any] | None = None


def read_tests(node: Node | None) -> tuple[PlanTest, ...]:
    return tuple(map(_test, node.items())) if node else ()


def _test(node: Node) -> PlanTest:
    fields = node.fields(
        (*VERDICTS, "args", "code", "given", "name", "params"), "a test such as {deny: TOOL, args: {…}}"
    )
    verdicts = [verdict for verdict in VERDICTS if verdict in fields]
    if len(verdicts) != 1:
        raise node.error("a test needs one of `allow`, `ask` and `deny`", "write {deny: TOOL, args: {…}}")
    return PlanTest(
        verdicts[0],
        *_call(fields, verdicts[0]),
        code=fields["code"].choice(*get_args(Code)) if "code" in fields else None,
        given=tuple(map(_given, fields["given"].items())) if "given" in fields else (),
        name=fields["name"].text() if "name" in fields else None,
        line=node.line,
        params={name: it.data() for name, it in fields["params"].entries().items()} if "params" in fields else None,
    )


def _given(node: Node) -> Given:
    hint = "{call: TOOL, args: {…}, result: …}, {hear: TEXT} or {task: {goal: …, allow: …}}"
    fields = node.fields(("call", "args", "result", "hear", "task"), hint)
    if fields.keys() == {"hear"}:
        return Given("hear", fields["hear"].text("the user's words"))
    if fields.keys() == {"task"}:
        return Given("task", fields["task"].data())
    if "call" not in fields or fields.keys() & {"hear", "task"}:
        raise node.error("each item of `given` is one call, one thing heard or one task", f"write {hint}")
    return Given("call", *_call(fields, "call"), fields["result"].data() if "result" in fields else None)


def _call(fields: dict[str, Node], key: str) -> tuple[str, dict[str, Any]]:
    args = fields["args"].entries("a map of arguments") if "args" in fields else {}
    return fields[key].text("a tool's name"), {name: item.data() for name, item in args.items()}
