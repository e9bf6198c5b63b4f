"""What version 1 fixed and no log can show, since a plan past a limit is never logged."""

from planchain_verifier.narrowing import _places
from planchain_verifier.patterns import DEFAULT_PORTS, _globs, _patterns
from planchain_verifier.rules import _stops


def test_the_limits_and_ports_are_those_of_the_release():
    assert (_patterns.MAX_PATTERN, _globs.MAX_BRACE_NESTING, _globs.MAX_SPELLINGS) == (8192, 16, 256)
    assert (_places._LONGEST_HOST, _stops.MAX_CLOCK_LAG) == (253, 60_000)
    assert DEFAULT_PORTS == {"http": 80, "https": 443, "ws": 80, "wss": 443, "ftp": 21}
