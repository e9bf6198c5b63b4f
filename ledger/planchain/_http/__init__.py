"""Everything that crosses HTTP: the server, its client, and witnesses."""
