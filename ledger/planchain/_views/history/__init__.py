"""Reading a log, live or exported. The commands, the report's page and the console all read through here."""
