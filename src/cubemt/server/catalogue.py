"""The language pairs that a server's models cover, and detecting a text's language."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from typing import Any

from babel import Locale
from py3langid.langid import MODEL_FILE, LanguageIdentifier

from cubemt.errors import InputError
from cubemt.text.languages import best_language, script_of, short_code
from cubemt.translator.translator import Translator

_ALIASES = {"zh": "zh-Hans", "zt": "zh-Hant", "pb": "pt-BR"}
_SURE = 0.9
_SAMPLE = 2000  # characters that detection reads
Route = tuple[Translator, str, str]  # with the model's own codes


def _public_codes(codes: Sequence[str]) -> dict[str, str]:
    """Shorten a model's codes, except where two would then be the same."""

    def shortened(code: str) -> str:
        short = short_code(code)
        return f"zh-{script_of(code) or 'Hans'}" if short == "zh" else short

    uses = Counter(map(shortened, codes))
    return {code: shortened(code) if uses[shortened(code)] == 1 else code for code in codes}


class Catalogue:
    def __init__(self, translators: Sequence[Translator]) -> None:
        self.routes: dict[
            str, dict[str, Route]
        ] = {}  # by source and then target; the first model wins
        for translator in translators:
            tokenizer = translator.runtime.tokenizer
            sources = [*dict.fromkeys(source for source, _ in tokenizer.prompts)] or [
                *tokenizer.sources
            ]
            targets = [target for _, target in tokenizer.prompts] or [*tokenizer.targets]
            if len(translators) == 1 or not (
                sources and targets
            ):  # --from and --to narrow one model
                usual = tokenizer.usual_pair
                sides = zip(
                    (sources, targets), (translator.source, translator.target), usual, strict=True
                )
                sources, targets = (
                    [best_language(given, known) or given]
                    if given
                    else known or [*filter(None, [own])]
                    for known, given, own in sides
                )
            if not (sources and targets):
                raise InputError(
                    "a model does not name its languages; give them with --from and --to"
                )
            for (source, by), (target, to) in product(
                _public_codes(sources).items(), _public_codes(targets).items()
            ):
                if by != to and (not tokenizer.prompts or (source, target) in tokenizer.prompts):
                    self.routes.setdefault(by, {}).setdefault(to, (translator, source, target))
        self.codes = sorted(
            {*self.routes, *(to for targets in self.routes.values() for to in targets)}
        )
        self._identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)

    def warm_up(self) -> None:
        """Compile and calibrate now, so that no request waits for it."""
        seen: set[Translator] = set()
        for translator, source, target in (
            route for routes in self.routes.values() for route in routes.values()
        ):
            if translator not in seen or translator.runtime.tokenizer.prompts:  # T5: each pair
                seen.add(translator)
                translator.translate_detailed(["Hello."], source=source, target=target)

    def languages(self) -> list[dict[str, Any]]:
        names = Locale("en").languages
        return [
            {
                "code": code,
                "name": names.get(code.replace("-", "_")) or names.get(short_code(code), code),
                "targets": sorted(self.routes.get(code, ())),
            }
            for code in self.codes
        ]

    def code(self, wanted: str) -> str:
        """The served language that a client's code names."""
        with suppress(ValueError):
            if len(wanted) < 40 and (
                found := best_language(_ALIASES.get(wanted.lower(), wanted), self.codes)
            ):
                return found
        raise InputError(f"{wanted[:40]} is not supported")

    def route(self, source: str, target: str) -> Route:
        if target not in self.routes.get(source, ()):
            raise InputError(f"{target} is not available as a target language from {source}")
        return self.routes[source][target]

    def detect(self, text: str) -> list[tuple[str, float]]:
        """The likeliest languages, with probabilities. Served ones have their served codes."""
        ranked = self._identifier.rank(text[:_SAMPLE])
        served = {short_code(code): code for code in reversed(self.codes)}
        # Short texts fit many languages a little, and a served one is then the likelier.
        total = sum(weight := [share * (20 if code in served else 1) for code, share in ranked])
        shares = [
            (served.get(code, code), own / total)
            for (code, _), own in zip(ranked, weight, strict=True)
        ]
        return sorted(shares, key=lambda pair: -pair[1])

    def detect_source(self, text: str, target: str) -> tuple[str, float]:
        """The likeliest language that reaches `target`, unless the text is surely in another."""
        ranked = self.detect(text)
        usable = [(code, share) for code, share in ranked if target in self.routes.get(code, ())]
        return ranked[0] if ranked[0][1] >= _SURE or not usable else usable[0]
