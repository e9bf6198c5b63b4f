"""A log that a server keeps. This needs nothing but the standard library's HTTP client."""
