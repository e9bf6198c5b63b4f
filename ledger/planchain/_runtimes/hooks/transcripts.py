"""Reading what is new in a runtime's transcript. Its format is not promised, so a strange line is passed over."""

import contextlib
import datetime
import json
import time
from pathlib import Path
from typing import NamedTuple

from planchain._runtimes.costs import Costs, Tokens

from .notes import Transcript
from .runtime import Ended, HookInput, Runtime

_TRANSCRIPT_SECONDS = 2  # for a runtime to write its first lines


class TranscriptCosts(Costs):
    """A coding agent reports tokens in its transcript, and no cost."""

    give_prices = "limit `tokens` instead"
    give_tokens = "start the agent so that it keeps a transcript that this Planchain can read"


class News(NamedTuple):
    ended: list[Ended]
    tokens: dict[str | None, Tokens]  # by model
    place: Transcript  # where to go on, once these are logged


def has_transcript(runtime: Runtime, event: HookInput) -> bool:
    """It may be begun a moment after the first call."""
    deadline = time.monotonic() + _TRANSCRIPT_SECONDS
    while not any(path.is_file() for path in runtime.transcripts(event)):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


def read_news(runtime: Runtime, path: Path, place: Transcript, since: float) -> News:
    """A forked conversation's transcript repeats its parent's, so only lines written after `since` count."""
    news = News([], {}, place.model_copy())
    if not path.is_file():
        return news
    with contextlib.suppress(OSError), path.open("rb") as file:
        file.seek(place.offset)
        for text in file:
            if not text.endswith(b"\n"):  # it is still being written
                break
            news.place.offset += len(text)
            with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
                line = json.loads(text)
                if datetime.datetime.fromisoformat(line["timestamp"]).timestamp() < since:
                    continue
                for fact in runtime.read_line(line):
                    if isinstance(fact, Ended):
                        news.ended.append(fact)
                        continue
                    logged = news.place.tokens if fact.response == news.place.response else 0
                    if (tokens := int(fact.tokens)) > logged:
                        more = Tokens(tokens - logged, fact.output, fact.cached)
                        if logged:  # only its output grows
                            more = Tokens(more.total, more.total)
                        news.tokens[fact.model] = more.plus(news.tokens.get(fact.model, Tokens(0, 0)))
                        news.place.response, news.place.tokens = str(fact.response), tokens
    return news
