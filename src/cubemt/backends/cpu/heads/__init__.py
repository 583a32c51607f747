"""LM heads that score only the likely tokens."""
