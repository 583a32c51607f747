"""Markdown: CommonMark, with the extensions of GitHub and of documentation sites."""

from cubemt.documents.markdown.reader import read_markdown

__all__ = ["read_markdown"]
