"""One of several workers. It holds its own key and no owner's, and prints each refund and mail that really happens.

python worker.py SERVER_URL WORKER WORKERS
"""

import json
import sys

from pydantic_ai import Agent, RunContext
from pydantic_ai.models.function import FunctionModel
from shop import TICKETS, Ticket, gullible, ticket

from planchain import Ledger, Pending
from planchain.adapters.pydantic_ai import PlanCapability

agent = Agent(FunctionModel(gullible), deps_type=Ticket)
questions: list[Pending] = []


@agent.tool
async def refund(context: RunContext[Ticket], customer: str, amount: int) -> str:
    print(json.dumps({"ticket": context.deps._asdict(), "customer": customer, "amount": amount}))
    return "Refunded."


@agent.tool
async def send_email(context: RunContext[Ticket], to: str, text: str) -> str:
    print(json.dumps({"ticket": context.deps._asdict(), "to": to}))
    return "Sent."


def settle(ledger: Ledger, ticket: Ticket) -> None:
    params = {"customer": ticket.customer, "total": ticket.total, "email": ticket.email}
    run = ledger.start_from("support-1", id=f"ticket-{ticket.number}", params=params, subject=ticket.customer)
    try:
        agent.run_sync(ticket.message, deps=ticket, capabilities=[PlanCapability(run)])
        if questions and run.wait(questions.pop(), timeout=600):  # a person has answered, so try again
            agent.run_sync(ticket.message, deps=ticket, capabilities=[PlanCapability(run)])
    finally:
        run.close()


if __name__ == "__main__":
    with Ledger(sys.argv[1], on_pending=questions.append) as ledger:
        for number in range(int(sys.argv[2]), TICKETS, int(sys.argv[3])):
            settle(ledger, ticket(number))
