"""Bilingual files and their messages: PO, XLIFF and TMX."""
