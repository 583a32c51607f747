"""Time training steps: cubemt against Eole 0.6.4, and cubemt's methods against its plain step.

    python benchmarks/training.py DATA/multi30k --eole PATH/bin/eole

Eole needs an environment of its own: pip install eole==0.6.4 aiohttp.
"""

import argparse
import json
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import torch
from sentencepiece import SentencePieceProcessor

from cubemt.backends.choosing import training_backend
from cubemt.checkpoints import native
from cubemt.models import build_model
from cubemt.models.base import initialise
from cubemt.runtime.runtime import choose_threads
from cubemt.text.files import read_lines
from cubemt.training.data.corpus import Corpus, Position
from cubemt.training.data.pairs import Parallel
from cubemt.training.optim.cluster import Cluster
from cubemt.training.optim.learner import Learner
from cubemt.training.optim.objective import Objective
from cubemt.training.recipe import Recipe, load_recipe
from cubemt.training.run.folder import RunFolder
from cubemt.training.run.preparation import prepare

BATCH, WORDS, WIDTH, STEPS = 2048, 8000, 256, 20
GOLD = 0.75  # where the default schedule ends, and so its costliest step
METHODS = {
    "plain": {},
    "word oracle": {"oracle.kind": "word"},
    "sentence oracle": {"oracle.kind": "sentence"},
    "two relation layers": {"relation.layers": 2},
}
_SHARED = {"hidden_size": WIDTH, "share_embeddings": True, "share_decoder_embeddings": True}
EOLE_MODELS = {
    "transformer": _SHARED
    | {"architecture": "transformer", "layers": 3, "heads": 4, "transformer_ff": 4 * WIDTH}
    | {"embeddings": {"word_vec_size": WIDTH, "position_encoding_type": "SinusoidalInterleaved"}},
    # Its smallest GRU with attention, which has fewer parameters than RNNsearch.
    "rnnsearch": _SHARED
    | {"architecture": "rnn", "embeddings": {"word_vec_size": WIDTH}}
    | {"encoder": {"encoder_type": "brnn", "rnn_type": "GRU", "layers": 1}}
    | {
        "decoder": {
            "decoder_type": "rnn",
            "rnn_type": "GRU",
            "layers": 1,
            "global_attention": "mlp",
        }
    },
}


class Own:
    def __init__(self, corpus: Parallel, path: Path, overrides: dict) -> None:
        given = {"data": {"vocabulary": WORDS}, "model": {"width": WIDTH, "dropout": 0.2}}
        recipe = load_recipe(
            given | {"optimiser": {"batch_tokens": BATCH}}, overrides | {"run.steps": 2000}
        )
        self.folder, cluster = RunFolder(path), Cluster("cpu")
        with self.folder.claimed({}):
            prepare(self.folder, recipe, corpus, None, None, cluster.device, lambda _: None)
        self.recipe, described = (
            Recipe.model_validate(self.folder.record()["recipe"]),
            native.read_description(path),
        )
        initialise(model := build_model(described.config))
        self.size = sum(weight.numel() for weight in model.parameters())
        self.learner = Learner(
            Objective(model, described.tokenizer, 0, self.recipe),
            self.recipe,
            cluster,
            choose_threads(None),
        )
        self.batches = enumerate(Corpus(self.folder.data, BATCH, 1).batches(Position()))
        self.step()

    def step(self) -> tuple[int, float]:
        started = time.perf_counter()
        number, (batch, _) = next(self.batches)
        *_, tokens = self.learner.compute_gradients(
            batch, number, GOLD if self.recipe.oracle.kind else 1
        )
        self.learner.update(1e-3)
        return tokens, time.perf_counter() - started


def eole_speed(command: str, architecture: str, folder: Path) -> tuple[float, int]:
    """Target tokens a second after ten steps of warming up, and the parameter count."""
    training = {
        "model_path": "model",
        "train_steps": 10 + STEPS,
        "batch_type": "tokens",
        "batch_size": BATCH,
    }
    training |= {"num_workers": 0, "bucket_size": 32768, "optim": "adam", "learning_rate": 1e-3}
    training |= {
        "dropout": [0.2],
        "attention_dropout": [0.0],
        "label_smoothing": 0.1,
        "gpu_ranks": [],
    }
    training |= {
        "compute_dtype": "bf16"
        if training_backend(torch.device("cpu")).has_fast_bfloat16()
        else "fp32"
    }
    config = {
        "src_vocab": "words",
        "share_vocab": True,
        "src_vocab_size": WORDS,
        "report_every": 10,
    }
    config |= {"data": {"corpus": {"path_src": "source", "path_tgt": "target"}}, "overwrite": True}
    (folder / "eole.yaml").write_text(
        json.dumps(config | {"model": EOLE_MODELS[architecture], "training": training})
    )
    done = subprocess.run(
        [command, "train", "-config", "eole.yaml"],
        cwd=folder,
        capture_output=True,
        text=True,
        check=True,
    )
    log = done.stdout + done.stderr
    speeds = [float(speed) for speed in re.findall(r"/\s*(\d+) tok/s", log)[1:]]
    return statistics.harmonic_mean(speeds), int(re.search(r"number of parameters: (\d+)", log)[1])


def write_for_eole(corpus: Parallel, vocabulary: Path, folder: Path) -> None:
    pieces = SentencePieceProcessor(str(vocabulary))
    for name, (path,) in (("source", corpus.sources), ("target", corpus.targets)):
        lines = (
            " ".join(pieces.encode(" ".join(line.split()), out_type=str))
            for line in read_lines(path)
        )
        (folder / name).write_text("".join(f"{line}\n" for line in lines), "utf-8")
    words = (f"{pieces.id_to_piece(index)}\t1\n" for index in range(2, len(pieces)))
    (folder / "words").write_text("".join(words), "utf-8")


def speed(steps: list[tuple[int, float]]) -> float:
    return sum(tokens for tokens, _ in steps) / sum(seconds for _, seconds in steps)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path, help="a folder with train.en and train.de")
    parser.add_argument("--eole", help="Eole's command; without it, only the methods are timed")
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    corpus = Parallel(
        [arguments.data / "train.en"], [arguments.data / "train.de"], ("en", "de"), "utf-8"
    )
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for architecture in EOLE_MODELS:
            chosen = {"model.architecture": architecture}
            runs = {
                method: Own(corpus, scratch / f"{architecture} {method}", chosen | own)
                for method, own in METHODS.items()
            }
            steps = [
                [run.step() for run in runs.values()] for _ in range(12)
            ]  # the same batches, in turn
            speeds = dict(zip(runs, map(speed, zip(*steps, strict=True)), strict=True))
            print(
                architecture,
                {method: f"{speeds['plain'] / own:.2f}x" for method, own in speeds.items()},
                flush=True,
            )
            if arguments.eole:
                plain, ours, theirs = runs["plain"], [], []
                write_for_eole(corpus, plain.folder.path / native.VOCABULARY, scratch)
                for _ in range(arguments.rounds):
                    other, size = eole_speed(arguments.eole, architecture, scratch)
                    theirs.append(other)
                    ours += [plain.step() for _ in range(STEPS)]
                own, other = speed(ours), statistics.harmonic_mean(theirs)
                print(f"  cubemt {own:.0f} target tokens/s ({plain.size:,} parameters)")
                print(f"  Eole {other:.0f} ({size:,}): {own / other:.2f}x", flush=True)


if __name__ == "__main__":
    main()
