"""Private keys, their files and their passphrases."""
