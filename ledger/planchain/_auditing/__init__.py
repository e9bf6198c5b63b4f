"""Running the verifier's audit on a file: on every core, and from where the last one ended."""
