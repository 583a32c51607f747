"""Models and runs that earlier releases wrote open whole, and give what they gave."""

import json
import shutil
from pathlib import Path

import pytest

import cubemt
from cubemt import Translator
from cubemt.checkpoints.opening import open_checkpoint

STORED = Path(__file__).parent / "stored" / "format-1"
OUTPUTS = json.loads((STORED / "outputs.json").read_text())


def assert_as_recorded(folder, name, tolerance):
    recorded, sources = OUTPUTS["models"][name], OUTPUTS["sources"]
    exact = Translator(folder, precision="float32", threads=1)
    assert exact.translate(sources, search="beam", raw=True) == recorded["translations"]
    scores = [score.log_probability for score in exact.score(sources, OUTPUTS["references"])]
    assert scores == pytest.approx(recorded["log_probabilities"], abs=tolerance)
    assert Translator(folder, threads=1).translate(sources) == recorded["translations"]


@pytest.mark.parametrize("name", ["transformer", "three-methods", "rnnsearch", "fine-tuned"])
def test_a_stored_model_gives_its_recorded_output(name):
    assert_as_recorded(STORED / name, name, 1e-3)


def test_a_stored_shortlist_and_its_measurements_open():
    checkpoint = open_checkpoint(STORED / "three-methods")
    assert checkpoint.self_normalised and len(checkpoint.shortlist.frequent) == 16


def test_a_stored_model_exports(tmp_path):
    cubemt.export(STORED / "transformer", tmp_path / "out")
    assert_as_recorded(tmp_path / "out", "transformer", 1e-3)


def test_an_unfinished_run_resumes_to_its_recorded_end(tmp_path):
    folder = shutil.copytree(STORED / "unfinished", tmp_path / "run")
    begun = (folder / "metrics.jsonl").read_text()
    result = cubemt.train(
        folder,
        source="en",
        target="eo",
        source_file=STORED / "corpus.en",
        target_file=STORED / "corpus.eo",
        config=json.loads((folder / "run.json").read_text())["command"]["recipe"],
        device="cpu",
        threads=1,
    )
    assert result.steps == 200 and (folder / "metrics.jsonl").read_text().startswith(begun)
    assert_as_recorded(
        folder, "unfinished", 0.2
    )  # another processor rounds its gradients otherwise
