"""A runtime's sub-agents as delegates, each below the agent that started it."""

from planchain._runtimes.delegates import agent_name, first_name, present_name
from planchain._runtimes.gate import Gate
from planchain_schemas.errors import Malformed
from planchain_verifier.rules import State

from .runtime import HookInput, Runtime

Lineages = dict[str, list[tuple[str, str]]]  # by the runtime's id: a name and type, after those of the agents above


def meet(lineages: Lineages, runtime: Runtime, event: HookInput) -> None:
    if event.agent and event.agent not in lineages:
        role = event.text("agent_type") or "agent"
        lineages[event.agent] = [*lineages.get(runtime.parent(event) or "", []), (f"{role}-{event.agent}", role)]


def resume(root: Gate, lineages: Lineages, agent: str) -> None:
    """It is a new delegate only if its task has ended. Otherwise a model could reset its limits by resuming it."""
    *above, (name, role) = lineages[agent]
    parent = gate_of(root, {agent: above}, agent).run

    def present(state: State) -> str:
        # A successor run has only the name that the sub-agent then had.
        known = state.agent(f"{parent.id}/{agent_name(first_name(name))}")
        return present_name(state, parent.id, first_name(name) if known else name)

    lineages[agent] = [*above, (parent._backend.inspect(parent.id, present), role)]


def gate_of(root: Gate, lineages: Lineages, agent: str) -> Gate:
    gate = root
    for name, role in lineages.get(agent, ()):
        gate = gate.delegate(name, role=role)
    return gate


def untraceable(root: Gate, lineages: Lineages, runtime: Runtime, event: HookInput) -> Malformed | None:
    """Where the runtime notes no parents, a narrowed agent's child would pass for the main agent's, with its scope."""
    narrowed = any(root.planned(role) for _, role in lineages.get(event.agent, ()))
    if narrowed and runtime.starts_agent(event.required("tool_name")) and runtime.parent(event) is None:
        return Malformed(
            f"{runtime.title} keeps no record of who starts a sub-agent in this conversation, "
            "so a new one could not be held to your plan; do the work yourself"
        )
    return None
