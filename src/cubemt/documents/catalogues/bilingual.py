"""The languages of files that hold both a source and its translation."""

from cubemt.documents.units import Source
from cubemt.errors import InputError
from cubemt.text.languages import likely_script, same_language, short_code, standard_tag


def reads_as(declared: str, language: str | None) -> bool:
    """Whether text that a file declares can serve as `language`. Its region does not matter."""
    if language is None:
        return False
    script = likely_script(language)
    return same_language(declared, "-".join(filter(None, [short_code(language), script])))


def is_template(source: Source, declared: str | None, only_copies: bool) -> bool:
    """Whether a file's translations are in the source language, and so are the text to translate.
    `declared` is their language, if the file says. One that holds a third language is refused."""
    language, target = source.languages
    if not declared:
        return only_copies
    if target is None or same_language(declared, target):
        return standard_tag(declared) == language != target  # such as from en to en-GB
    if reads_as(declared, language):
        return True
    raise InputError(
        f"{source.path} holds translations into {declared}, so {target} cannot be added to it"
    )


def is_backwards(source: Source, original: str | None, translated: str | None) -> bool:
    """Whether a corpus, by the languages that it declares, runs from the target to the source."""
    first, second = source.languages

    def runs(start: str | None, end: str | None) -> bool:
        starts = not (original and start) or reads_as(original, start)
        return starts and (not (translated and end) or same_language(translated, end))

    if runs(first, second):
        return False
    if runs(second, first):
        return True
    held = f"from {original or 'its source'} into {translated or 'another language'}"
    raise InputError(f"{source.path} holds translations {held}, not between {first} and {second}")


def unreviewed_warning(lines: list[int]) -> list[tuple[int, str]]:
    """One report for the drafts that a file came with, which may be someone's work."""
    if not lines:
        return []
    others = f", as were {len(lines) - 1:,} more" if len(lines) > 1 else ""
    return [(lines[0], f"this translation is marked as needing review, and was kept{others}")]
