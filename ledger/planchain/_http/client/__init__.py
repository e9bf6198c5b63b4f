"""A log that a server keeps."""
