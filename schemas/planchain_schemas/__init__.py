"""Planchain's records and their wire format. The names exported here are public; the modules are not."""

from .errors import Malformed, TooLarge
from .keys import Signer

__all__ = ["Malformed", "Signer", "TooLarge"]
