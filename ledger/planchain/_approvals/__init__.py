"""Questions that wait for a person, and that person's answers and grants."""
