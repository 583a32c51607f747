"""BLEU and chrF by sacreBLEU, with its paired bootstrap test between systems."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.metrics.base import Metric
from sacrebleu.significance import PairedTest

from cubemt.errors import InputError
from cubemt.text.languages import short_code

Lines = Sequence[str]
_RESAMPLES = 1000
# Languages written without spaces, for which sacreBLEU has no tokeniser that installs with it.
_BY_CHARACTER = {"bo", "ja", "km", "lo", "my", "th"}


@dataclass(frozen=True)
class Measure:
    score: float
    signature: str
    half_width: float | None = None  # of the 95% confidence interval
    p_value: float | None = None  # against the first system


def bleu_tokenizer(language: str | None, references: Lines) -> str:
    """Choose by the language or, where none is named, by the script of the references."""
    if language is not None:
        code = short_code(language)
        return "zh" if code in ("zh", "yue", "lzh") else "char" if code in _BY_CHARACTER else "13a"
    letters = [letter for line in references[:1000] for letter in line if letter.isalpha()]
    kana = sum("\u3040" <= letter <= "\u30ff" for letter in letters)
    han = sum("\u4e00" <= letter <= "\u9fff" for letter in letters)
    return "char" if kana > len(letters) / 10 else "zh" if han > len(letters) / 4 else "13a"


def evaluate(
    systems: Sequence[Lines], references: Sequence[Lines], language: str | None = None
) -> list[dict[str, Measure]]:
    """Return each system's "BLEU" and "chrF". Later systems are tested against the first."""
    if not (systems and references and references[0]):
        raise InputError("there are no lines to evaluate")
    if len(counts := {len(lines) for lines in (*systems, *references)}) > 1:
        raise InputError(f"line counts differ: {', '.join(map(str, sorted(counts)))}")
    tokenizer = bleu_tokenizer(language, references[0])
    metrics: dict[str, Metric] = {
        "BLEU": BLEU(tokenize=tokenizer, references=references, force=True),
        "chrF": CHRF(references=references),
    }
    if len(systems) == 1:
        scores = {
            name: metric.corpus_score(systems[0], None).score for name, metric in metrics.items()
        }
        return [
            {
                name: Measure(scores[name], str(metric.get_signature()))
                for name, metric in metrics.items()
            }
        ]
    logging.getLogger("sacrebleu").setLevel(logging.WARNING)
    named = [(str(index), lines) for index, lines in enumerate(systems)]
    signatures, results = PairedTest(named, metrics, None, test_type="bs", n_samples=_RESAMPLES)()
    measures: list[dict[str, Measure]] = [{} for _ in systems]
    for name, (key, signature) in zip(metrics, signatures.items(), strict=True):
        for index, result in enumerate(results[key]):
            assert not isinstance(result, str)
            # The test's strict inequality would call a system different from its own copy.
            p_value = 1.0 if index and [*systems[index]] == [*systems[0]] else result.p_value
            measures[index][name] = Measure(
                result.score, str(signature), float(result.ci or 0), p_value
            )
    return measures
