"""Subtitles: cues, and the speeches in them."""
