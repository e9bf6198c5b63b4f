"""Work that a conversation's first call would wait for, done while the user types or the model thinks."""

from planchain._api.run import Run

# Calls with these are only checked: nothing runs, and nothing is logged or charged.
_SAMPLES = {"shell": "cd . && git status | head -5 > a.txt", "read": "a.txt", "write": "a.txt"}


def warm_up(run: Run) -> None:
    """Parsers are loaded, and a plan's patterns are compiled, by their first use."""
    tools = {
        argument.role: (tool, {argument.name: _SAMPLES[argument.role]})
        for tool, contract in (run._lineage().root.contracts or {}).items()
        for argument in contract.arguments
        if argument.role in _SAMPLES and not any(other.recursive for other in contract.arguments)
    }
    for tool, args in tools.values():
        run.check(tool, args)
