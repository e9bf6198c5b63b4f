"""Limits of size and nesting. They are part of the format: docs/limits.md lists them."""

MAX_ENVELOPE_BYTES = 65_535
MAX_ARGUMENT_BYTES = 32 * 2**20
MAX_ARGUMENT_VALUES = 1_000_000
MAX_DETAIL_BYTES = 96 * 2**20  # arguments, plus the facts or effects that repeat them
MAX_SECRETS = 256  # pydantic secrets in one call; each is digested as slowly as a password
MAX_NESTING = 64
MAX_DIGITS = 400  # of a number's mantissa, and the size of its exponent; every finite double fits
MAX_AMOUNT_DIGITS = 100  # on either side of the point, in a number that is added up
MAX_ONCE_VALUES = 1024  # in one list under `once_per` or `per`
MAX_UNDO_MINUTES = 10_080  # with later charges to its count, past which a call is too old to be given back
MAX_LINEAGE = 256
MAX_WAITING = 64  # questions and requests of one agent
DEFAULT_WAIT, MAX_WAIT = 3_600_000, 30 * 86_400_000  # milliseconds that a question, and then its answer, holds
MAX_NAME = 128
MAX_PARAMS, MAX_PARAM_TEXT = 64, 4096
MAX_TOOL_NAME = 1024
MAX_WHY = 65_536
MAX_HEARD = 1_000_000  # characters that the user says at once
MAX_HEARD_IN_ALL, MAX_HEARINGS = 4_000_000, 1024  # the latest words, in which `from: user` looks
MAX_SOURCE_VALUE = 1024  # characters
MAX_SOURCE_VALUES = 100_000  # from one result, and in one call of a run that has sources
MAX_MEMORY_KEYS = 1024  # in one call; more count as none
MAX_MARKS = 1024  # different step names on one owner's items
