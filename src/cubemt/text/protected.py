"""Finding the parts of a text that are not words to translate."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import regex

from cubemt.text.vocabulary import Span

# Scripts written without spaces, whose characters do not extend a neighbouring word.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
SPACED_LETTER = rf"[\w--[{UNSPACED}]]"  # of a word that ends at a space; needs regex.V1
_CJK_MARKS = r"\u3000-\u303f\uff00-\uff65"
_ADDRESS_PART = rf"""[^\s<>"“”«»()\[\]{_CJK_MARKS}]"""
_ADDRESS = rf"(?:{_ADDRESS_PART}|\({_ADDRESS_PART}*+\)|\[{_ADDRESS_PART}*+\])+(?<![.,;:!?'’*])"
_NAME = rf"[[\w.~$%@+{{}}-]--[{UNSPACED}]]"  # a character of a file's name
_START = r"(?<![A-Za-z0-9_])"

_TAG = r"""<(?P<closing>/)?(?P<name>[A-Za-z0-9][\w:.-]{0,40}+)
    (?:\s++[\w:@.-]++(?:\s*+=\s*+(?:"[^"]{0,4000}+"|'[^']{0,4000}+'|[^\s"'<>]++))?+)*+\s*+(?P<empty>/)?>"""
_VERBATIM = [
    r"<!--(?:(?!<!--).){0,4000}?-->",
    r"(?i:<(?P<code>code|kbd|samp|tt|var)\b[^<>]{0,400}+>(?:(?!<(?P=code)).){0,4000}?</(?P=code)>)",
    _TAG,
    r"(?<!`)(?P<ticks>`{1,3}+)[^`\n]{1,1000}+(?P=ticks)",
    rf"{_START}(?:[A-Za-z][A-Za-z0-9+]{{1,15}}://|mailto:|tel:(?=\+?\d)|www\.){_ADDRESS}",
    rf"(?<!{_NAME})[[\w.%+'-]--[{UNSPACED}]]{{1,64}}+@[A-Za-z0-9-]++(?:\.[A-Za-z0-9-]++)++",
    rf"{_START}(?:[A-Za-z0-9-]{{1,63}}+\.){{1,6}}[a-z]{{2,12}}/{_ADDRESS}",
    # Paths: with backslashes, from a root, or relative and ending in a file's name.
    rf"(?<!{_NAME}|\\)(?:[A-Za-z]:|{_NAME}*+)"
    rf"(?:\\++(?:[A-Z]\w*+(?:\ [A-Z(][\w)]*+){{1,3}}(?=\\)|{_NAME}*))+(?<![.])",
    rf"(?<!{_NAME}|[/)])(?:~|\.\.?|[A-Za-z]:)?(?:/{_NAME}+)+/?(?<![.])",
    rf"(?<!{_NAME}|/)(?:{_NAME}++/)++{_NAME}+\.[a-z][a-z0-9]{{0,4}}\b",
    # Placeholders: braces, printf, Qt, shell variables and character references.
    r"[$%#]?\{(?:[^{}\n]|\{(?:[^{}\n]|\{[^{}\n]{0,200}+\}){0,300}+\}){0,600}+\}",
    r"%[A-Z_][A-Z0-9_]++%",
    r"(?<![0-9])%L?\d{1,2}\b(?![$.]\w)",
    r"(?<![0-9])%(?:\d++\$|\(\w++\))?[-+0#]?\d*+(?:\.\d++)?(?:ll?|hh?|z)?[A-Za-z@]",
    r"%%",
    r"\$(?:[A-Za-z_][A-Za-z0-9_]*+|\([\w.]++\))",
    r"&(?:[A-Za-z][A-Za-z0-9]{1,30}|\#\d{1,7}|\#[xX][0-9A-Fa-f]{1,6});",
    # Names in code: with underscores, calls, and options.
    r"(?<![\w.])(?:[A-Za-z0-9]++\.)*+_*+[A-Za-z0-9]++(?:_++[A-Za-z0-9]++)++_*+(?:\.[A-Za-z0-9_]++)*+(?:\(\))?",
    r"(?<![\w.])(?:__[a-z]++__(?:\.\w++)?|[A-Za-z]\w*+(?:(?:\.|::)\w++)*+\(\))",
    r"(?<![\w-])--[a-z][a-z0-9]*+(?:-[a-z0-9]++)*+(?:=[\w./-]*\w)?",
    r"(?<![A-Za-z0-9+/])(?=[A-Za-z+/]*+[0-9])[A-Za-z0-9+/]{32,}+=*+",  # hashes and keys
    # Emoji, and invisible marks other than those that shape words.
    r"(?=\p{Extended_Pictographic}|\p{Regional_Indicator}|[0-9#*]\ufe0f?\u20e3)\X",
    r"[\p{Cf}--[\u00ad\u200c\u200d]]",
]
_PROTECTED = regex.compile("|".join(_VERBATIM), regex.VERBOSE | regex.V1)

# What every match of the pattern above, and of the one below, contains. Most text has neither.
_MAY_BE_PROTECTED = re.compile(
    r"[A-Za-z0-9+]{32}|[<`@/\\%{$&_]|\(\)|--|www\.|mailto:|tel:|[^\x00-\x7f]"
)
_MAY_BE_IDENTIFIER = re.compile(r"[@#]|\d\.\d|[A-Za-z]-?\d|\d-\w|[a-z][A-Z]|[\w-]\.[a-z]|[a-f]{8}")

# Names that a model usually copies, and translates better for seeing.
_IDENTIFIER = regex.compile(
    r"""(?<![A-Za-z0-9@#]|[A-Za-z0-9][.])(?:
        [@#][A-Za-z]\w*+                                          # @name, #topic
      | v?\d++(?:\.\d++){2,}+(?:[-+][A-Za-z0-9]++(?:\.[A-Za-z0-9]++)*+)?   # 3.11.0-rc2
      | (?:[A-Za-z0-9][A-Za-z0-9-]{1,62}+\.){1,6}[a-z][a-z0-9]{1,4}     # notes.txt, example.org
      | [0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}
      | [A-Z]{2,}+(?:-[A-Z]*+\d[A-Z0-9]*+)++                      # ISO-8859-1
      | \d*+[A-Za-z]++\d[A-Za-z0-9]*+(?:\.\d++)?                  # QX700, 4f2a
      | (?!Ma?c|D[aeiu][A-Z]|L[ae][A-Z])[A-Z]*+[a-z]++[A-Z][A-Za-z]*+   # iPhone, mW
    )(?![A-Za-z0-9])""",
    regex.VERBOSE,
)
# Placeholders that a program fills by their order.
POSITIONAL = regex.compile(r"%[-+0#]?\d*+(?:\.\d++)?[A-Za-z@]|(?<!\{)\{(?:[:!][^{}]*)?\}")
_BLOCKS = (
    "article blockquote br dd div dl dt h1 h2 h3 h4 h5 h6 hr li ol p section table td th tr ul"
)
_BLOCK_NAMES = frozenset(_BLOCKS.split())


@dataclass(frozen=True)
class Item:
    """Something to keep exactly. An atom takes a word's place, and a break ends a sentence."""

    start: int
    end: int
    kind: Literal["atom", "open", "close", "break"] = "atom"
    name: str = ""  # of a tag


def find_protected(text: str) -> list[Item]:
    """Return the addresses, code, placeholders, emoji and tags, in order. An opening or closing
    tag always has its partner; a tag without one is an atom."""
    items: list[Item] = []
    opened: list[int] = []
    for match in _PROTECTED.finditer(text) if _MAY_BE_PROTECTED.search(text) else ():
        name = (match["name"] or "").lower()
        items.append(
            Item(match.start(), match.end(), "break" if name in _BLOCK_NAMES else "atom", name)
        )
        if not name or name in _BLOCK_NAMES or match["empty"]:
            continue
        if not match["closing"]:
            opened.append(len(items) - 1)
        elif partners := [index for index in opened[-32:] if items[index].name == name]:
            first = items[partners[-1]]
            items[partners[-1]] = Item(first.start, first.end, "open", name)
            items[-1] = Item(match.start(), match.end(), "close", name)
            while opened.pop() != partners[-1]:
                pass
    return items


def find_identifiers(text: str) -> Iterator[Span]:
    if _MAY_BE_IDENTIFIER.search(text):
        yield from (match.span() for match in _IDENTIFIER.finditer(text))
