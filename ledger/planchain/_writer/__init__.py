"""Signing records, and appending them to a log: each is judged and stored in one transaction."""
