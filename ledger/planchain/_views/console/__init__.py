"""The console: pages served on a person's own machine, which holds the key that signs their answers."""
