"""A log as people see it: in a terminal, in the report's page and in the console."""
