"""C2SP witnesses: asking them to cosign a log's checkpoints, and being one."""
