"""Tools for a plan's author. None of them needs a ledger."""
