"""Being a C2SP witness."""
