"""Why bytes or values were not accepted."""


class Malformed(ValueError):
    """The input is not in the one form that the wire format allows."""


class TooLarge(Malformed):
    """The input is past a documented limit."""
