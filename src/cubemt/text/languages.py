"""Matching the language that a user names to the codes that a model knows."""

from collections.abc import Collection
from functools import lru_cache

from langcodes import Language

from cubemt.errors import InputError

Languages = tuple[str | None, str | None]  # source and target; None where nobody has said


@lru_cache(maxsize=4096)
def _parse(code: str) -> Language | None:
    try:
        return Language.get(code.replace("_", "-"))
    except ValueError:
        return None


@lru_cache(maxsize=4096)
def short_code(code: str) -> str:
    """The usual code for a language, without script or region: `cmn_Hans` gives `zh`."""
    language = _parse(code)
    return (language and language.prefer_macrolanguage().language) or code.lower()


@lru_cache(maxsize=4096)
def standard_tag(code: str) -> str:
    """A code as a BCP 47 tag, with any script and region: `cmn_Hant` gives `zh-Hant`."""
    language = _parse(code.strip("<>"))
    return language.prefer_macrolanguage().to_tag() if language else code


def _fits(wanted: str, offered: str) -> bool:
    asked, known = _parse(wanted), _parse(offered)
    if asked is None or known is None or short_code(wanted) != short_code(offered):
        return False
    script = asked.script or (asked.territory and asked.maximize().script)
    return not (script and known.script) or script == known.script


def script_of(code: str) -> str | None:
    language = _parse(code)
    return language.script if language else None


def _fitting(wanted: str, offered: Collection[str]) -> list[str]:
    """The offered codes that match best: by spelling, as the same tag, or as the same language."""
    spelling = wanted.strip("<>").replace("-", "_").lower()
    return (
        [code for code in offered if code.replace("-", "_").lower() == spelling]
        or [code for code in offered if _parse(code) == _parse(spelling) is not None]
        or [code for code in offered if _fits(spelling, code)]
    )


def best_language(wanted: str, offered: Collection[str]) -> str | None:
    return next(iter(_fitting(wanted, offered)), None)


def choose_language(wanted: str | None, offered: Collection[str], role: str) -> str:
    """Return the one offered code that `wanted` names. `role` is "source" or "target"."""
    fitting = [*offered] if wanted is None else _fitting(wanted, offered)
    if len(fitting) == 1:
        return fitting[0]
    option = "--from" if role == "source" else "--to"
    if wanted is None:
        problem = f"name the {role} language with {option}"
    elif fitting:
        problem = f"several {role} languages fit {wanted!r}; give {option} one of them"
    else:
        problem = f"this model has no {role} language {wanted!r}; it has"
    raise InputError(f"{problem}: {', '.join(sorted(fitting or offered))}")
