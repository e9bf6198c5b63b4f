"""The HTTP server. It holds no rules: it finds out who calls, and hands their records to a keeper."""
