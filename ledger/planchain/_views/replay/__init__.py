"""Judging logged calls again under a candidate plan, with the verifier's own rules and state."""
