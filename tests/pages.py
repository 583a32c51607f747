"""What the tests of HTML and of Markdown share. lxml is the judge of both."""

import random
import re
from collections import Counter

from lxml import etree
from scripted import Scripted

from cubemt import translate_document

SPOKEN = {"alt", "title", "placeholder", "aria-label", "label", "content", "abbr"}
WORDS = ["the", "small", "house", "stands", "near", "an", "old", "river", "and", "has", "roses"]


def translate(path, content, script=str.upper, **languages):
    """Return the translation's bytes or text, as `content` is, and the warnings."""
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    output = path.with_name("out")
    report = translate_document(Scripted(script, **languages), path, output)
    written = output.read_bytes()
    return written if isinstance(content, bytes) else written.decode(), report.warnings


def both(template):
    """A document with its «translatable» text as it is, and in capitals."""
    capitals = re.sub("«(.*?)»", lambda match: match[1].upper(), template, flags=re.S)
    return re.sub("[«»]", "", template), capitals


def tree(page):
    parser = etree.HTMLParser(encoding="utf-8", huge_tree=True)
    return etree.fromstring(f"<html><body>{page}".encode(), parser)


def structure(page):
    """Each element with its ancestors, its attributes that are not text, and any code."""
    return Counter(
        (
            tuple(above.tag for above in node.iterancestors()),
            node.tag,
            tuple((key, None if key in SPOKEN else value) for key, value in node.items()),
            "".join(node.itertext()) if node.tag in ("code", "pre", "script", "style") else None,
        )
        for node in tree(page).iter(etree.Element)
    )


def shown(page):
    """The words that a reader sees, outside code."""
    root = tree(page)
    texts = root.xpath("//text()[not(ancestor::code|ancestor::pre|ancestor::script)]")
    return " ".join([*texts, *root.xpath("//@alt|//@title")]).split()


def phrase(chance: random.Random):
    return " ".join(chance.choices(WORDS, k=chance.randint(1, 4)))
