"""Hiding from the model what it must not change.

An atom becomes a stand-in such as X1, which models copy and place like a name. Paired tags are
taken out, and return around the words that align with theirs.
"""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import regex

from cubemt.text.edits import Edit, Edited
from cubemt.text.protected import POSITIONAL, UNSPACED
from cubemt.text.vocabulary import Span, Vocabulary
from cubemt.translator.outline import Segment
from cubemt.translator.wrapping import Wrapper

_WORD = regex.compile(rf"[[\w\p{{M}}]--[{UNSPACED}]]", regex.V1)
_CAPITALS = regex.compile(r"(?<![\w'’-])\p{Lu}{2,}+(?:[ '’-]\p{Lu}++(?!\w))*+(?![\w])")
_LIKE_A_STAND_IN = regex.compile(r"([XYZQ])[0-9]")
# Typography that has a plain form, for models that lack it.
_PLAIN = (
    dict.fromkeys("“”„«»", '"')
    | dict.fromkeys("‘’‚´", "'")
    | dict.fromkeys("‐‑–—―", "-")
    | {"…": "..."}
)


@lru_cache(maxsize=1 << 16)
def _is_foreign(vocabulary: Vocabulary, character: str) -> bool:
    """Whether the model lacks a character, or would read a symbol such as ½ or ² as another."""
    if character.isspace() or character in "\u200c\u200d":  # joiners only shape their words
        return False
    altered = unicodedata.normalize("NFKC", character) != character
    return not vocabulary.knows(character) or (
        altered and unicodedata.category(character) in ("No", "So", "Sk", "Sm")
    )


@dataclass(frozen=True)
class Atom:
    span: Span  # in the segment
    text: str  # what it comes back as
    padded: tuple[bool, bool] = (False, False)  # whether a space was added before it, and after


@dataclass
class Masked:
    """A segment as the model sees it."""

    segment: Segment
    edited: Edited
    letter: str  # that stand-ins begin with
    atoms: list[Atom]
    wrappers: list[Wrapper]  # with spans in `text`
    emphasised: list[Wrapper]  # runs that were in capitals
    shouted: bool  # whether the whole was in capitals
    stand_ins: list[str] = field(init=False)

    def __post_init__(self) -> None:
        self.text = self.edited.text
        self.stand_ins = [f"{self.letter}{number + 1}" for number in range(len(self.atoms))]

    @property
    def ordered(self) -> list[int]:
        """The atoms, such as %s, whose order a translation must keep."""
        return [index for index, atom in enumerate(self.atoms) if POSITIONAL.match(atom.text)]

    def find_stand_ins(self, output: str) -> list[regex.Match[str]]:
        return [*regex.finditer(rf"{self.letter}[0-9]+", output)] if self.atoms else []

    def without_stand_ins(self, text: str) -> str:
        blanks = [(m.start(), m.end(), "_" * len(m[0])) for m in self.find_stand_ins(text)]
        return Edited(text, blanks).text if blanks else text


def _pair_tags(segment: Segment) -> tuple[list[Wrapper], list[Span]]:
    """Return the outermost tag pairs, and the spans of all tags. A tag whose partner is in
    another segment wraps up to this one's edge."""
    text, stack, spans = segment.text, [Wrapper(0, len(segment.text))], []
    for item in segment.items:
        if item.kind == "open":
            stack[-1].children.append(
                wrapper := Wrapper(item.end, len(text), before=text[item.start : item.end])
            )
            stack.append(wrapper)
        elif item.kind == "close":
            if len(stack) == 1:
                stack[0].children = [Wrapper(0, 0, children=stack[0].children)]
            wrapper = stack.pop() if len(stack) > 1 else stack[0].children[0]
            wrapper.end, wrapper.after = item.start, text[item.start : item.end]
        if item.kind in ("open", "close"):
            spans.append((item.start, item.end))
    return stack[0].children, spans


def _foreign_words(
    text: str, vocabulary: Vocabulary, free: list[bool]
) -> tuple[list[Span], list[Edit]]:
    """Return the words with characters that the model lacks, and plainer forms for the rest."""
    spans: list[Span] = []
    edits: list[Edit] = []
    if text.isascii() and not any(_is_foreign(vocabulary, character) for character in {*text}):
        return spans, edits
    for at, character in enumerate(text):
        if not free[at] or (spans and at < spans[-1][1]):
            continue
        composed = unicodedata.normalize("NFC", text[max(at - 1, 0) : at + 1])
        if at and len(composed) == 1 and not _is_foreign(vocabulary, composed):  # a loose accent
            edits.append((at - 1, at + 1, composed))
        elif character == "\u00ad":  # a hint on where to break a word that will be gone
            edits.append((at, at + 1, ""))
        elif not _is_foreign(vocabulary, character):
            continue
        elif character in _PLAIN and not _is_foreign(vocabulary, _PLAIN[character][0]):
            edits.append((at, at + 1, _PLAIN[character]))
        else:
            start, end = at, at + 1
            if _WORD.match(character) or unicodedata.category(character) in ("No", "Sk"):
                while start and free[start - 1] and _WORD.match(text[start - 1]):
                    start -= 1
                while end < len(text) and free[end] and _WORD.match(text[end]):
                    end += 1
            spans.append((start, end))
    return spans, edits


def _atoms(
    text: str, parts: list[tuple[Span, str]], tags: list[Span], free: list[bool]
) -> list[Atom]:
    """Join neighbouring parts, and any digits touching them, into atoms."""
    tag_ends, tag_starts = dict(tags), {end: start for start, end in tags}

    def touches_word(at: int, past_tags: dict[int, int], side: int) -> bool:
        while at in past_tags:
            at = past_tags[at]
        return 0 <= at + side < len(text) and free[at + side] and bool(_WORD.match(text[at + side]))

    atoms: list[Atom] = []
    for (start, end), content in sorted(parts):
        if atoms and start < atoms[-1].span[1]:
            content, start = content[atoms[-1].span[1] - start :], atoms[-1].span[1]
        while end < len(text) and free[end] and text[end].isdecimal():
            content, end = content + text[end], end + 1
        if atoms and start == atoms[-1].span[1]:
            content, start = atoms[-1].text + content, atoms.pop().span[0]
        padded = (touches_word(start, tag_starts, -1), touches_word(end, tag_ends, 0))
        atoms.append(Atom((start, end), content, padded))
    return atoms


def _quieten(text: str, vocabulary: Vocabulary, free: list[bool]) -> tuple[bool, list[Span]]:
    """Find what is in capitals for emphasis: the whole, or runs of ordinary words."""
    if not _CAPITALS.search(text):
        return False, []
    own = "".join(
        character if usable else " " for character, usable in zip(text, free, strict=True)
    )

    def ordinary(word: str) -> bool:
        return len(vocabulary.encode(word.lower())) == 1

    def emphatic(run: str) -> bool:
        words = regex.findall(r"\w{2,}", run)
        if len(words) == 1:
            return len(run) > 3 and ordinary(run) and len(vocabulary.encode(run)) > 1
        return len(run) > 5 and sum(map(ordinary, words)) * 3 >= 2 * len(words)

    runs = [*_CAPITALS.finditer(own)]
    if own.isupper() and not regex.search(r"\p{Lo}", own) and sum(len(run[0]) for run in runs) > 3:
        return True, [match.span() for match in regex.finditer(r"\p{Lu}+", own)]
    return False, [run.span() for run in runs if emphatic(run[0])]


def mask(
    segment: Segment,
    vocabulary: Vocabulary,
    hidden: Sequence[tuple[Span, str]] = (),
    shown: Sequence[Edit] = (),
) -> Masked:
    """`hidden` are more spans to make atoms of, each with the text that it comes back as.
    `shown` are replacements for the model to see."""
    text, free = segment.text, [True] * len(segment.text)

    def claim(spans: Sequence[Span]) -> None:
        for start, end in spans:
            free[start:end] = [False] * (end - start)

    wrappers, tags = _pair_tags(segment)
    spans = [(item.start, item.end) for item in segment.items if item.kind in ("atom", "break")]
    claim([*tags, *spans, *(span for span, _ in hidden), *(edit[:2] for edit in shown)])
    foreign, plainer = _foreign_words(text, vocabulary, free)
    claim(foreign)
    atoms = _atoms(
        text, [*((span, text[slice(*span)]) for span in spans + foreign), *hidden], tags, free
    )
    claim([atom.span for atom in atoms])
    edits = [*shown, *(edit for edit in plainer if free[edit[0]]), *((*span, "") for span in tags)]
    taken = _LIKE_A_STAND_IN.findall(text)
    letter = next((letter for letter in "XYZQ" if letter not in taken), "XQZ")
    for number, atom in enumerate(atoms, 1):
        edits.append((*atom.span, f"{' ' * atom.padded[0]}{letter}{number}{' ' * atom.padded[1]}"))

    claim([edit[:2] for edit in edits])
    shouted, runs = _quieten(text, vocabulary, free)
    first = next((at for at, character in enumerate(text) if free[at] and character.isalnum()), 0)
    for start, end in runs:
        lowered = text[start:end].lower() if text[start:end] != "I" else "I"
        edits.append((start, end, lowered.capitalize() if start == first else lowered))
    edited = Edited(text, edits)
    emphasised = [Wrapper(*run) for run in runs if not shouted]
    for wrapper in wrappers + emphasised:
        wrapper.move(edited)
    return Masked(segment, edited, letter, atoms, wrappers, emphasised, shouted)
