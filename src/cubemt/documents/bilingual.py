"""The languages of files that hold both a source and its translation."""

from cubemt.errors import InputError
from cubemt.text.languages import Languages, short_code


def already_translated(
    existing: str, source: str, declared: str | None, languages: Languages
) -> bool:
    """Whether a bilingual file's entry is to be kept. A file whose target language is its source
    language is a template, and its copies of the source are not translations."""
    template = bool(declared and languages[0]) and short_code(declared or "") == short_code(
        languages[0] or ""
    )
    return bool(existing.strip()) and not (template and existing == source)


def check_language(name: str, declared: str | None, languages: Languages) -> None:
    """Refuse to add translations to a file that holds another language's."""
    if (
        declared
        and languages[1]
        and short_code(declared) not in [short_code(code or "") for code in languages]
    ):
        raise InputError(
            f"{name} holds translations into {declared}, so {languages[1]} cannot be added to it"
        )
