"""The guard on real vocabularies, corpora and acceptance cases, where `../shared` has them."""

import json
import subprocess
import sys
import textwrap
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path

import pytest

from cubemt.guard.masking import mask
from cubemt.guard.segment import Segment
from cubemt.text.files import read_lines
from cubemt.text.vocabulary import SentencePieceVocabulary
from cubemt.text.wrapped import group_lines

SHARED = Path(__file__).parents[2] / "shared"
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not SHARED.exists(), reason="needs the data")]


def test_opus_mts_vocabulary_reads_french_capitals_and_dashes():
    folder = SHARED / "data" / "model-files" / "opus-mt-tc-big-fr-en"
    ids = json.loads((folder / "vocab.json").read_text())
    vocabulary = SentencePieceVocabulary(folder / "source.spm", ids)
    expected = {"Êtes-vous prêt ?": "êtes-vous prêt ?", "Ça va": "ça va", "10–20 ans": "10-20 ans"}
    for text, seen in expected.items():
        assert vocabulary.unk_id in vocabulary.encode(text)
        assert mask(Segment.of(text), vocabulary).text == seen
        assert vocabulary.unk_id not in vocabulary.encode(seen)


def test_no_lines_of_a_real_corpus_are_joined():
    paths = [path for code in ("en", "de", "zh") for path in SHARED.glob(f"data/*/*.{code}")]
    assert paths
    for path in paths:
        assert max(map(len, group_lines(read_lines(path)))) == 1, path


@pytest.mark.parametrize("language", ["en", "de"])
@pytest.mark.parametrize("columns", [40, 72, 100])
def test_wrapped_news_is_joined(language, columns):
    sentences = [*read_lines(SHARED / "data" / "wmt-en-de" / f"newstest2013.{language}")][:500]
    paragraphs = [" ".join(sentences[at : at + 5]) for at in range(0, len(sentences), 5)]
    lines = [line for text in paragraphs for line in (*textwrap.wrap(text, columns), "")]
    breaks = sum(line[-1:].isalnum() and bool(below) for line, below in pairwise(lines))
    joined = sum(line[-1].isalnum() for group in group_lines(lines) for line in group[:-1])
    assert joined >= 0.97 * breaks > 0


@pytest.mark.parametrize("name", ["en-de.jsonl", "en-de-values.jsonl"])
def test_the_acceptance_cases_hold(t5, tmp_path, name):
    """Except those in which the model errs in ways that no check sees yet."""
    cases = [json.loads(line) for line in read_lines(SHARED / "cases" / name)]
    cases = [case for case in cases if not case.get("may_warn")]
    outputs = map(asdict, t5.translate_detailed([case["input"] for case in cases]))
    paths = [tmp_path / "cases.jsonl", tmp_path / "outputs.jsonl"]
    for path, records in zip(paths, (cases, outputs), strict=True):
        path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    command = [sys.executable, SHARED / "cases" / "check.py", *paths]
    checked = subprocess.run(command, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout
