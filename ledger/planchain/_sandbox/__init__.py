"""Running a shell line confined: the lineage's scope, translated for bubblewrap or for sandbox-runtime."""
