"""Languages as LibreTranslate's clients spell and name them."""

from collections.abc import Sequence
from contextlib import suppress

from babel import Locale
from langcodes import Language

from cubemt.text.languages import (
    best_language,
    likely_script,
    region_of,
    same_language,
    script_of,
    short_code,
)

_ALIASES = {"zh": "zh-Hans", "zt": "zh-Hant", "pb": "pt-BR"}  # accepted, and never reported
_PREFERRED = {"fil": "tl", "no": "nb"}


def unaliased(code: str) -> str:
    return _ALIASES.get(code.lower(), code)


def public_code(code: str) -> str:
    """How a code is listed: `deu_Latn` as `de`, `cmn` as `zh-Hans`, `pob` as `pt-BR`."""
    language = short_code(code)
    if language == "zh":
        return f"zh-{likely_script(code)}"
    script = script_of(code)
    if script and likely_script(language) and same_language(f"{language}-{script}", language):
        script = None
    with suppress(ValueError):
        if len(own := Language.get(code).language or "") == 2:  # Twi is not listed as Akan
            language = own
    return "-".join(filter(None, [_PREFERRED.get(language, language), script, region_of(code)]))


def public_codes(codes: Sequence[str]) -> dict[str, str]:
    """The likeliest of a model's codes for each public one."""
    groups: dict[str, list[str]] = {}
    for code in codes:
        groups.setdefault(public_code(code), []).append(code)
    return {public: best_language(public, own) or own[0] for public, own in groups.items()}


def english_name(code: str) -> str:
    english = Locale("en")
    if name := english.languages.get(code.replace("-", "_")):
        return str(name)
    language = english.languages.get(short_code(code))
    if not language:
        return code
    details = [english.scripts.get(script_of(code)), english.territories.get(region_of(code))]
    return f"{language} ({', '.join(filter(None, details))})" if any(details) else str(language)
