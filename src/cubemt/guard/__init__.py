"""Keeping a translation true to its source: masking, checks and retries."""
