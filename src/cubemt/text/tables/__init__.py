"""Glossaries and corpora in TSV and CSV files."""
