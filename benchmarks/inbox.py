"""What listing a server's waiting questions costs after 1,000 answered ones, against 100.

    python benchmarks/inbox.py [--db postgresql://… postgresql://…]

Ten questions wait on each side. Of the answered ones, a third were approved and used, a third approved and never used,
and a third rejected, all within the hour. Times are the CPU time of this process, which is both client and server.
"""

import argparse
import contextlib
import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from timing import HEADER, compare

from planchain import Ledger

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.servers import ThreadServer

FEW, MANY, WAITING, IN_A_RUN, TARGET, ROUNDS = 100, 1000, 10, 10, 1.5, 15
PLAN = {"goal": "Pay", "ask": {"call": ["pay"]}}


def fill(ledger, answered):
    for number in range(answered):
        if number % IN_A_RUN == 0:
            run = ledger.start(PLAN)
        asked = run.authorize("pay", {"n": number})
        (ledger.approve if number % 3 else ledger.reject)(asked.id)
        if number % 3 == 1:
            run.authorize("pay", {"n": number})
        if (number + 1) % (answered // WAITING) == 0:
            run.authorize("pay", {"n": -number})


def microseconds(ledger):
    started = time.process_time()
    if len(ledger.pending()) != WAITING:
        sys.exit(f"{WAITING} questions should wait.")
    return (time.process_time() - started) * 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--db", nargs=2, metavar="URL", help="Two empty databases, in place of SQLite.")
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        os.environ.update(PLANCHAIN_HOME=folder, XDG_STATE_HOME=folder)
        sides = []
        for location, answered in zip(
            parser.parse_args().db or [Path(folder, "many"), Path(folder, "few")], (MANY, FEW), strict=True
        ):
            server = stack.enter_context(ThreadServer(location))
            sides.append(partial(microseconds, client := stack.enter_context(Ledger(server.url))))
            fill(client, answered)
        print(HEADER.format(f"{MANY:,} answered", FEW))
        compare("listing the inbox", *sides, ROUNDS, TARGET)


if __name__ == "__main__":
    main()
