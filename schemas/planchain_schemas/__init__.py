"""Planchain's records and their wire format. The names exported here are public; the modules are not."""

from ._errors import Malformed, TooLarge
from ._keys import Signer

__all__ = ["Malformed", "Signer", "TooLarge"]
