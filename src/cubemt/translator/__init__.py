"""Text in, text out: split, encode, schedule, search and put back together."""
