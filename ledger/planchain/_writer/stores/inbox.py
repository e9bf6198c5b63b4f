"""The table `inbox`: an index of the questions in the cells, so that finding the open ones reads no answered one.

It may list a question that is over. Whether one still waits is for the rules to say.
"""

from typing import NamedTuple

from planchain_schemas.errors import Malformed
from planchain_schemas.limits import DEFAULT_WAIT
from planchain_verifier.rules import Questions, questions_key

QUESTIONS = questions_key("")

# For a store of the first release, whose questions and answers held for an hour each: all that could still be open.
OF_FIRST_RELEASE = f"""SELECT run, '{QUESTIONS}' || agent AS cell, id, approved, time + {2 * DEFAULT_WAIT} AS lapses
    FROM entries, (SELECT 0 AS approved UNION ALL SELECT 1) AS states WHERE verdict = 'ask'"""


class Listed(NamedTuple):
    id: bytes
    approved: int  # 0 or 1
    lapses: int


def listed_in(cell: bytes) -> list[Listed]:
    try:
        questions = Questions.from_bytes(cell).items
    except Malformed:  # a damaged cell is copied as it is, for the doctor to find
        return []
    return [Listed(it.id, int(bool(it.answer)), it.lapses) for it in questions if it.answer != "rejected"]
