"""`planchain hook` with the package at hand: it starts the resident process or, where none answers, judges here.

These runtimes run the tool when a hook crashes, so every failure must end as exit status 2 with a reason.
"""

import os

from planchain import _relay
from planchain._home import hooks_folder

from . import resident
from .exchange import Reply, failure
from .invocation import Invocation, parser


def main(words: list[str]) -> int:
    if "--help" in words:
        parser().print_help()
        return 0
    try:
        _relay.start_deadline()
        event = _relay.read_event()
    except BaseException as error:
        return take_over(words, b"", error)
    return take_over(words, event)


def take_over(words: list[str], event: bytes, error: BaseException | None = None, relay: str = _relay.__file__) -> int:
    """From a `relay` that has read the event, and has met this `error` or found no resident process."""
    try:
        invocation = Invocation(words, os.environ, None, event)
        if (options := invocation.options()) is None:
            return 0
        if error is not None:
            raise error
        if not os.path.samefile(relay, _relay.__file__):  # no plan keeps the agent from what was left behind
            raise ImportError(f"Planchain has moved from {os.path.dirname(relay)}; run `planchain install` again")
        if resident.idle_seconds() > 0:
            resident.start(options.ledger)
            if answer := _relay.ask(str(hooks_folder(options.ledger)), words, dict(os.environb), event):
                return _relay.deliver(*answer)
        from .respond import respond

        return _deliver(invocation.answer(options, respond))
    except BaseException as caught:
        reply = failure(caught, event)
        try:
            return _deliver(reply)
        except OSError:
            return reply.status


def _deliver(reply: Reply) -> int:
    return _relay.deliver(reply.status, reply.stdout, reply.stderr)
