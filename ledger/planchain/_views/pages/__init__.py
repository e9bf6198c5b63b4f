"""HTML: the report's page, and the parts that the console shares with it."""
