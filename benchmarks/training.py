"""Time training steps: cubemt against Eole 0.6.4, and cubemt's methods against its plain step.

    python benchmarks/training.py DATA/multi30k --eole PATH/bin/eole

Eole needs an environment of its own: pip install eole==0.6.4 aiohttp.
"""

import json
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import torch
from common import new_parser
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

BATCH = 2048  # target tokens
VOCAB_SIZE = 8000
WIDTH = 256
STEPS = 20  # in each round against Eole
GOLD = 0.75  # where the default schedule ends, and so its costliest step
METHODS: dict[str, dict[str, Any]] = {
    "plain": {},
    "word oracle": {"oracle.kind": "word"},
    "sentence oracle": {"oracle.kind": "sentence"},
    "two relation layers": {"relation.layers": 2},
}
_SHARED = {"hidden_size": WIDTH, "share_embeddings": True, "share_decoder_embeddings": True}
EOLE_MODELS = {
    "transformer": {
        **_SHARED,
        "architecture": "transformer",
        "layers": 3,
        "heads": 4,
        "transformer_ff": 4 * WIDTH,
        "embeddings": {"word_vec_size": WIDTH, "position_encoding_type": "SinusoidalInterleaved"},
    },
    # Its smallest GRU with attention, which has fewer parameters than RNNsearch.
    "rnnsearch": {
        **_SHARED,
        "architecture": "rnn",
        "embeddings": {"word_vec_size": WIDTH},
        "encoder": {"encoder_type": "brnn", "rnn_type": "GRU", "layers": 1},
        "decoder": {
            "decoder_type": "rnn",
            "rnn_type": "GRU",
            "layers": 1,
            "global_attention": "mlp",
        },
    },
}


class Step(NamedTuple):
    tokens: int
    seconds: float


class Own:
    """A cubemt run that takes one step at a time."""

    def __init__(self, corpus: Parallel, path: Path, overrides: dict[str, Any]) -> None:
        settings = {
            "data": {"vocabulary": VOCAB_SIZE},
            "model": {"width": WIDTH, "dropout": 0.2},
            "optimiser": {"batch_tokens": BATCH},
            "run": {"steps": 2000},
        }
        recipe = load_recipe(settings, overrides)
        cluster = Cluster("cpu")
        self.folder = RunFolder(path)
        with self.folder.claimed({}):
            prepare(self.folder, recipe, corpus, None, None, cluster.device, lambda _: None)
        self.recipe = Recipe.model_validate(self.folder.record()["recipe"])
        described = native.read_description(path)
        model = build_model(described.config)
        initialise(model)
        self.size = sum(weight.numel() for weight in model.parameters())
        objective = Objective(model, described.tokenizer, 0, self.recipe)
        self.learner = Learner(objective, self.recipe, cluster, choose_threads(None))
        self.batches = enumerate(Corpus(self.folder.data, BATCH, 1).batches(Position()))
        self.step()  # to warm up

    def step(self) -> Step:
        started = time.perf_counter()
        number, (batch, _) = next(self.batches)
        gold = GOLD if self.recipe.oracle.kind else 1
        *_, tokens = self.learner.compute_gradients(batch, number, gold)
        self.learner.update(1e-3)
        return Step(tokens, time.perf_counter() - started)


def eole_speed(command: str, architecture: str, folder: Path) -> tuple[float, int]:
    """Target tokens a second after ten steps of warming up, and the parameter count."""
    backend = training_backend(torch.device("cpu"))
    training = {
        "model_path": "model",
        "train_steps": 10 + STEPS,
        "batch_type": "tokens",
        "batch_size": BATCH,
        "num_workers": 0,
        "bucket_size": 32768,
        "optim": "adam",
        "learning_rate": 1e-3,
        "dropout": [0.2],
        "attention_dropout": [0.0],
        "label_smoothing": 0.1,
        "gpu_ranks": [],
        "compute_dtype": "bf16" if backend.has_fast_bfloat16() else "fp32",
    }
    config = {
        "src_vocab": "words",
        "share_vocab": True,
        "src_vocab_size": VOCAB_SIZE,
        "report_every": 10,
        "data": {"corpus": {"path_src": "source", "path_tgt": "target"}},
        "overwrite": True,
        "model": EOLE_MODELS[architecture],
        "training": training,
    }
    (folder / "eole.yaml").write_text(json.dumps(config))
    done = subprocess.run(
        [command, "train", "-config", "eole.yaml"],
        cwd=folder,
        capture_output=True,
        text=True,
        check=True,
    )
    log = done.stdout + done.stderr
    speeds = [float(speed) for speed in re.findall(r"/\s*(\d+) tok/s", log)[1:]]
    size = int(re.findall(r"number of parameters: (\d+)", log)[0])
    return statistics.harmonic_mean(speeds), size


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


def speed(steps: list[Step]) -> float:
    return sum(step.tokens for step in steps) / sum(step.seconds for step in steps)


def method_costs(runs: dict[str, Own]) -> dict[str, str]:
    """Each method's time against a plain step's. They take the same batches, in turn."""
    steps: dict[str, list[Step]] = {method: [] for method in runs}
    for _ in range(12):
        for method, run in runs.items():
            steps[method].append(run.step())
    return {method: f"{speed(steps['plain']) / speed(steps[method]):.2f}x" for method in runs}


def race_eole(plain: Own, command: str, architecture: str, folder: Path, rounds: int) -> None:
    own_steps = []
    eole_speeds = []
    for _ in range(rounds):
        rate, eole_size = eole_speed(command, architecture, folder)
        eole_speeds.append(rate)
        own_steps += [plain.step() for _ in range(STEPS)]
    own = speed(own_steps)
    eole = statistics.harmonic_mean(eole_speeds)
    print(f"  cubemt {own:.0f} target tokens/s ({plain.size:,} parameters)")
    print(f"  Eole {eole:.0f} ({eole_size:,}): {own / eole:.2f}x", flush=True)


def main() -> None:
    parser = new_parser(__doc__)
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
            print(architecture, method_costs(runs), flush=True)
            if arguments.eole:
                plain = runs["plain"]
                write_for_eole(corpus, plain.folder.path / native.VOCABULARY, scratch)
                race_eole(plain, arguments.eole, architecture, scratch, arguments.rounds)


if __name__ == "__main__":
    main()
