import json

import pytest
import sacrebleu

from cubemt import evaluate

REFERENCE = [f"the {number} cats sat on the old mat , and slept ." for number in range(40)]
SECOND = [line.replace("slept", "dozed") for line in REFERENCE]
GOOD = [line.replace("old", "new") for line in SECOND]
POOR = [line.replace("sat on", "ate") for line in GOOD]


def test_scores_are_sacrebleus_with_several_references():
    (measures,) = evaluate([GOOD], [REFERENCE, SECOND])
    assert measures["BLEU"].score == sacrebleu.corpus_bleu(GOOD, [REFERENCE, SECOND]).score
    assert measures["chrF"].score == sacrebleu.corpus_chrf(GOOD, [REFERENCE, SECOND]).score
    assert measures["BLEU"].signature.startswith("nrefs:2|case:mixed|eff:no|tok:13a")


@pytest.mark.parametrize("language", ["zh", "zho_Hans", "zh-TW", None])
def test_chinese_gets_its_own_tokeniser(language):
    output, reference = ["今天天气很好，我们去公园。"], ["今天天气不错，我们去公园。"]
    (measures,) = evaluate([output], [reference], language)
    assert (
        measures["BLEU"].score
        == sacrebleu.corpus_bleu(output, [reference], tokenize="zh").score
        > 40
    )


def test_the_command_tests_outputs_against_the_first(cli, tmp_path):
    for name, lines in {
        "reference": REFERENCE,
        "good": GOOD,
        "poor": POOR,
        "copy": GOOD,
        "short": GOOD[1:],
    }.items():
        (tmp_path / name).write_text("\ufeff" * (name == "copy") + "\n".join(lines) + "\n")
    arguments = ("evaluate", "--reference", tmp_path / "reference")
    _, out, _ = cli(*arguments, "--json", *(tmp_path / name for name in ("good", "poor", "copy")))
    good, poor, copy = (json.loads(line)["BLEU"] for line in out.splitlines())
    assert good["p_value"] is None and poor["p_value"] < 0.01 and copy["p_value"] == 1
    assert "tok:13a" in cli(*arguments, tmp_path / "good", tmp_path / "poor")[1]
    status, _, err = cli(*arguments, tmp_path / "short")
    assert status == 1 and "has 40" in err and "has 39" in err
