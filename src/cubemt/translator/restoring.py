"""Putting back into a translation what masking took out of its source."""

from collections.abc import Iterator, Sequence

import regex

from cubemt.text.edits import Edit, Edited
from cubemt.translator.masking import Masked
from cubemt.translator.results import Link
from cubemt.translator.wrapping import Projection

_NO_BREAK = regex.compile(r"\b(\w++)([\u00a0\u202f])(?=(\w*))")
_REST_OF_WORD = regex.compile(r"\w*")


def _is_edited(at: int, edits: list[Edit]) -> bool:
    return any(start <= at < end for start, end, _ in edits)


def _add_atoms(masked: Masked, output: str, links: Sequence[Link], edits: list[Edit]) -> None:
    """Each atom returns once. If its stand-in is missing, it follows the words that it did."""
    atoms = dict(zip(masked.stand_ins, masked.atoms, strict=True))
    for match in masked.find_stand_ins(output):
        (start, end), atom = match.span(), atoms.pop(match[0], None)
        before, after = atom.padded if atom else (True, False)
        edges = {edge for edit in edits for edge in edit[:2]}
        start -= before and output[start - 1 : start] == " " and start not in edges
        end += after and output[end : end + 1] == " " and end not in edges
        edits.append((start, end, atom.text if atom else ""))
    for atom in atoms.values():
        place = masked.edited.forwards(*atom.span)[0]
        earlier = [link.target_end for link in links if link.source_end <= place]
        at = _REST_OF_WORD.match(output, max(earlier, default=0)).end()
        at = max([at, *(end for start, end, _ in edits if start < at < end)])
        edits.append((at, at, f" {atom.text}" if at else f"{atom.text} "))


def _spaces_beside(output: str, left: str, right: str) -> Iterator[int]:
    """Yield the spaces between two words, then after the first, then before the second."""
    for pattern in (rf"\b{left}( ){right}\b", rf"\b{left}( )", *[rf"( ){right}\b"] * bool(right)):
        yield from (match.start(1) for match in regex.finditer(pattern, output))


def restore(masked: Masked, output: str, links: Sequence[Link]) -> tuple[str, list[Link]]:
    """Return the finished translation, and its links to the segment's own text."""
    projection = Projection(output, links)
    edits = projection.tags(masked.wrappers)
    _add_atoms(masked, output, links, edits)
    capitals = [(0, len(output))] if masked.shouted else map(projection.span, masked.emphasised)
    for start, end in capitals:
        lower = [at for at in range(start, end) if output[at].islower()]
        edits += [(at, at + 1, output[at].upper()) for at in lower if not _is_edited(at, edits)]
    for left, space, right in _NO_BREAK.findall(masked.text):
        free = (at for at in _spaces_beside(output, left, right) if not _is_edited(at, edits))
        if (at := next(free, None)) is not None:
            edits.append((at, at + 1, space))

    restored = Edited(output, edits)
    carried = (
        Link(*masked.edited.backwards(*link[:2]), *restored.forwards(*link[2:])) for link in links
    )
    return restored.text, [*dict.fromkeys(carried)]
