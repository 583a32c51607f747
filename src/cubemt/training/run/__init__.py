"""A whole run: its folder, sizing, loop, validation and report."""
