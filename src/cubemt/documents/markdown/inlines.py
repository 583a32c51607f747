"""Inline rules for documentation sites, and the position of each inline token."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import regex
from markdown_it import rules_inline
from markdown_it.common.utils import normalizeReference
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from cubemt.documents.html.syntax import TAG, TEMPLATE
from cubemt.text.vocabulary import Span

Rule = Callable[[StateInline, bool], bool]

_ATTRIBUTES = (
    r"""\{(?::|\ *(?=[.\#][\w-]|[\w-]+=)|(?<=[)\]]\{)\ (?=[\w-]+\ \}))(?:[^{}"\n]|"[^"\n]*+")*+\}"""
)
# Each becomes a token of its group's name.
_EXTENSION = re.compile(
    rf"""(?P<template>{TEMPLATE})
      | (?P<box>\A\[[ xX]\](?:\ +|$)|\A\[![A-Za-z]+\](?![(\[])[+-]?\ *)
      | (?P<footnote>\[\^[^\[\]\s]{{1,200}}\])
      | (?P<math>\$\$(?:[^$\\]|\\[\s\S])++\$\$|\$`[^`]++`\$
               |(?<![\d$])\$(?![\s$])(?:[^$\\`]|\\[\s\S])++(?<!\s)\$(?!\d))
      | (?P<bracket_math>\\\((?:[^\\]|\\[^()])++\\\)|\\\[(?:[^\\]|\\[^\[\]])++\\\])
      | (?P<role>\{{[\w:+-]{{1,60}}\}}`[^`]++`)
      | (?P<attributes>{_ATTRIBUTES})
      | (?P<icon>(?<![\w:]):(?:[a-z][a-z0-9_+-]{{0,80}}|[+-]1|100):(?!\w))
      | (?P<keys>(?<![\w+])\+\+[\w"-]++(?:\+[\w"-]++)*+\+\+)
      | (?P<citation>\[-?@[^\[\]]++\](?![(\[]))
      | (?P<wiki>!?\[\[[^\[\]\n]++\]\](?![(\[]))""",
    re.VERBOSE,
)
_ADDRESS = re.compile(r"://[^\s<>\[\]`\\|&{}]*(?<![?!.,:;*_~'\")])")
_WORD = regex.compile(r"\p{L}{3}|\p{Lo}{2}")
_PRICES = regex.compile(r"\$[\d.,]++[^$]*?\s\p{L}{2}")
_FORMULA = re.compile(r"\\[A-Za-z]|[=^{]|_\w\b")
# Links that CommonMark does not know: to a label that the site defines, or to a template's
# address. Also spans with attributes, inline footnotes, and marked or inserted text.
_LABEL = r"((?:[^\[\]\\`]|\\.|`[^`]*+`)++)"
_PAIRS = [
    re.compile(rf"(?<![\w\]])!?\[{_LABEL}\]\[(?!\^)[^\[\]\n]*+\]"),
    re.compile(rf"!?\[{_LABEL}\]\([^()\s{{]*+(?=\{{)(?:{TEMPLATE}|[^()\s])++(?: \"[^\"]*+\")?\)"),
    re.compile(rf"\[{_LABEL}\]{_ATTRIBUTES}"),
    re.compile(rf"\^\[{_LABEL}\]"),
    re.compile(r"(?<![\w=])==(?![\s=])([^=`]++)(?<!\s)==(?!\w)"),
    re.compile(r"(?<![\w^])\^\^(?![\s^])([^^`]++)(?<!\s)\^\^"),
]
_BEFORE_FOOTNOTE = re.compile(rf"\[{_LABEL}\](?=\[\^)")  # a link, if it is defined


def extension(state: StateInline, silent: bool) -> bool:
    if state.src.startswith("://", state.pos) and not silent and not state.linkLevel:
        address = _ADDRESS.match(state.src, state.pos, state.posMax)
        if address:  # its underscores and asterisks are no emphasis
            state.push("address", "", 0).content = address[0]
            state.pos = address.end()
            return True
    match = _EXTENSION.match(state.src, state.pos, state.posMax)
    if not match:
        return False
    if match["bracket_math"] and _WORD.search(match[0]) and not _FORMULA.search(match[0]):
        return False  # escaped brackets around words
    if match["math"] and _PRICES.match(match[0]) and not _FORMULA.search(match[0]):
        return False
    if silent and match[0].startswith("["):
        return False  # or a link's label could not hold it
    if not silent:
        state.push(str(match.lastgroup), "", 0).content = match[0]
    state.pos = match.end()
    return True


def pair(state: StateInline, silent: bool) -> bool:
    if silent or state.src[state.pos] not in "![^=":
        return False
    matches = (pattern.match(state.src, state.pos, state.posMax) for pattern in _PAIRS)
    match = next(filter(None, matches), None)
    definition: dict[str, Any] = {}
    if not match:
        match = _BEFORE_FOOTNOTE.match(state.src, state.pos, state.posMax)
        definition = state.env["references"].get(normalizeReference(match[1])) if match else {}
        if not match or not definition:
            return False
    opening = state.push("pair_open", "", 1)
    opening.markup = state.src[state.pos : match.start(1)]
    opening.attrs["href"] = definition.get("href", "")
    outer = state.posMax
    state.pos, state.posMax = match.span(1)
    state.md.inline.tokenize(state)
    state.push("pair_close", "", -1)
    state.pos = match.end()
    state.posMax = outer
    return True


def component(state: StateInline, silent: bool) -> bool:
    """A tag of JSX or Vue, whose attributes CommonMark may not allow."""
    if not re.match("<[A-Z][a-z]", state.src[state.pos : state.pos + 3]):
        return False
    tag = TAG.match(state.src, state.pos, min(state.posMax, state.pos + 2000))
    if not tag or not tag[0].endswith(">") or "=" not in tag[0]:
        return False
    if not silent:
        state.push("html_inline", "", 0).content = tag[0]
    state.pos = tag.end()
    return True


def autolink(state: StateInline, silent: bool) -> bool:
    """One token for an address in angle brackets, since it has no words."""
    start = state.pos
    if not rules_inline.autolink(state, True):
        return False
    if not silent:
        state.push("autolink", "", 0).content = state.src[start : state.pos]
    return True


def noting_end(rule: Rule) -> Rule:
    """Make a rule note on its last token where it stopped."""

    def noting(state: StateInline, silent: bool) -> bool:
        count = len(state.tokens)
        matched = rule(state, silent)
        if matched and not silent and len(state.tokens) > count:
            state.tokens[-1].meta["end"] = state.pos
        return matched

    return noting


def located(tokens: Sequence[Token], offset: int) -> Iterator[tuple[Span, Token]]:
    """Give each token its span, in a text that starts at `offset`."""
    start = 0
    for token in tokens:
        length = 1 if token.type == "link_open" else len(token.markup or token.content)
        end = token.meta.get("end", start + length)
        if end > start:
            yield (offset + start, offset + end), token
        start = end
