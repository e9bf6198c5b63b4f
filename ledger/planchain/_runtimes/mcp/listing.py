"""What a client is told that the server has. Hiding a tool spares the model a refusal; every call is still judged."""

import warnings
from collections.abc import Mapping

from planchain._api.plan_tools import PlanTool
from planchain_verifier.explain import printable
from planchain_verifier.rules import Lineage, can_ever_run

from .messages import METHOD_NOT_FOUND, Json, answer, is_modern, member
from .subjects import RESOURCE_TOOLS

_INSTRUCTIONS = (
    "Planchain checks each call against a plan that the user has signed, and lists only the tools that it can allow. "
    "`plan_show` says what you may do."
)


def introduce(request: Json, response: Json) -> Json:
    """The answer to `initialize` or `server/discover`, with the plan's tools announced."""
    if not (result := member(response, "result")):
        return response
    capabilities = member(result, "capabilities")
    # In the later era the notice needs a subscription, which only the server can open.
    tools = member(capabilities, "tools") | ({} if is_modern(request) else {"listChanged": True})
    theirs = result.get("instructions")
    ours = {"capabilities": capabilities | {"tools": tools}}
    instructions = f"{theirs}\n\n{_INSTRUCTIONS}" if theirs else _INSTRUCTIONS
    return response | {"result": result | ours | {"instructions": instructions}}


def list_tools(request: Json, response: Json, lineage: Lineage, ours: Mapping[str, PlanTool]) -> Json:
    if member(response, "error").get("code") == METHOD_NOT_FOUND:  # it has only resources
        response = answer(request, {"tools": []})
    if "result" not in response:
        return response
    tools = []
    for tool in listed(response):
        if tool["name"] in ours or tool["name"] in RESOURCE_TOOLS:
            warnings.warn(f"the server's {printable(tool['name'])} is hidden: Planchain uses that name", stacklevel=1)
        elif can_ever_run(lineage, tool["name"]):
            tools.append(tool)
    if member(request, "params").get("cursor") is None:
        tools += ({"name": t.name, "description": t.description, "inputSchema": t.parameters} for t in ours.values())
    # The list is this run's alone, and changes when its plan does.
    caching = {"cacheScope": "private", "ttlMs": 0} if is_modern(request) else {}
    return response | {"result": member(response, "result") | {"tools": tools} | caching}


def listed(response: Json) -> list[Json]:
    tools = member(response, "result").get("tools")
    return [tool for tool in tools if isinstance(member(tool).get("name"), str)] if isinstance(tools, list) else []
