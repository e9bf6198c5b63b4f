"""Hooks for coding agents. A hook is a process for each event, so `client` and what it imports must load quickly."""
