"""HTML pages and fragments."""

from cubemt.documents.html.page import read_fragment, read_html

__all__ = ["read_fragment", "read_html"]
