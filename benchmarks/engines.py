"""The engines that the benchmarks compare, each served by a process of its own.

A process keeps one engine's memory and threads apart from the others'. As a script, this
translates stdin with a peer, which is how a user's own script would start up.
"""

import json
import multiprocessing
import resource
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path


@dataclass(frozen=True)
class Setup:
    """A model and a language pair, with what the peers must be told of them."""

    model: str
    source: str
    target: str
    threads: int
    device: str = "cpu"
    converted: str = ""  # CTranslate2's copy of the model
    prompt: str = ""
    source_code: str | None = None  # for models that force a target-language token
    forced: tuple[int, ...] = ()


def output_limit(longest_source: int) -> int:
    return min(3 * longest_source + 16, 511)  # cubemt's own rule


def load_tokenizer(setup: Setup):
    from transformers import AutoTokenizer

    languages = {"src_lang": setup.source_code} if setup.forced else {}
    return AutoTokenizer.from_pretrained(setup.model, **languages)


class Cubemt:
    def __init__(self, setup: Setup, precision: str | None = None):
        from cubemt import Translator

        pair = {"source": setup.source, "target": setup.target}
        self.translator = Translator(
            setup.model, precision=precision, device=setup.device, threads=setup.threads, **pair
        )

    def translate(self, lines, raw=True, **options):
        import warnings

        with warnings.catch_warnings(action="ignore"):
            return self.translator.translate(lines, raw=raw, **options)


class CTranslate2:
    def __init__(self, setup: Setup, workers: int):
        import ctranslate2

        self.setup, self.tokenizer = setup, load_tokenizer(setup)
        threads = {"inter_threads": workers, "intra_threads": setup.threads // workers}
        self.translator = ctranslate2.Translator(setup.converted, compute_type="int8", **threads)

    def translate(self, lines, beam, batch=32, max_length=256):
        tokenizer = self.tokenizer
        encoded = tokenizer([self.setup.prompt + line for line in lines])["input_ids"]
        forced = tokenizer.convert_ids_to_tokens([*self.setup.forced])
        results = self.translator.translate_batch(
            [tokenizer.convert_ids_to_tokens(ids) for ids in encoded],
            target_prefix=[forced] * len(lines) if forced else None,
            beam_size=beam,
            max_batch_size=batch,
            max_decoding_length=min(max_length, output_limit(max(map(len, encoded)))),
        )
        ids = [tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results]
        return tokenizer.batch_decode(
            ids, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )

    def score(self, sources, targets, batch=32):
        tokenizer = self.tokenizer
        encoded = (
            tokenizer([self.setup.prompt + line for line in sources])["input_ids"],
            tokenizer(text_target=targets, add_special_tokens=False)["input_ids"],
        )
        tokens = ([*map(tokenizer.convert_ids_to_tokens, side)] for side in encoded)
        return self.translator.score_batch(*tokens, max_batch_size=batch)


class Transformers:
    def __init__(self, setup: Setup):
        import torch
        from transformers import AutoModelForSeq2SeqLM

        torch.set_num_threads(setup.threads)
        self.setup, self.tokenizer = setup, load_tokenizer(setup)
        self.model = AutoModelForSeq2SeqLM.from_pretrained(
            setup.model, dtype=torch.float32 if setup.device == "cpu" else torch.bfloat16
        ).to(setup.device)

    def translate(self, lines, beam, batch=16):
        order = sorted(range(len(lines)), key=lambda index: len(lines[index]))
        outputs = {}
        for start in range(0, len(order), batch):
            indices = order[start : start + batch]
            texts = [self.setup.prompt + lines[index] for index in indices]
            inputs = self.tokenizer(texts, return_tensors="pt", padding=True).to(self.setup.device)
            ids = self.model.generate(
                **inputs,
                num_beams=beam,
                early_stopping=beam > 1,
                max_new_tokens=output_limit(inputs["input_ids"].shape[1]),
                forced_bos_token_id=next(iter(self.setup.forced), None),
            )
            texts = self.tokenizer.batch_decode(
                ids.tolist(), skip_special_tokens=True, clean_up_tokenization_spaces=False
            )
            outputs.update(zip(indices, texts, strict=True))
        return [outputs[index] for index in range(len(lines))]


def peak_megabytes() -> float:
    status = Path("/proc/self/status")
    if status.exists():  # Linux's ru_maxrss would start from the parent's size
        return int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def _serve(connection, kind, setup, settings):
    engine = kind(setup, **settings)
    with suppress(EOFError):  # the benchmark has dropped this engine
        while request := connection.recv():
            lines, options = request
            started = time.perf_counter()
            outputs = engine.translate(lines, **options)
            connection.send((outputs, time.perf_counter() - started, peak_megabytes()))


class Served:
    """An engine in another process."""

    def __init__(self, kind, setup: Setup, **settings):
        context = multiprocessing.get_context("spawn")
        self.connection, other_end = context.Pipe()
        context.Process(target=_serve, args=(other_end, kind, setup, settings), daemon=True).start()
        other_end.close()
        self.peak = 0.0

    def run(self, lines, **options):
        """Return the translations and the seconds they took, tokenising included."""
        self.connection.send((lines, options))
        outputs, seconds, self.peak = self.connection.recv()
        return outputs, seconds

    def close(self):
        self.connection.send(None)


def describe(model: str, source: str, target: str, threads: int, device: str = "cpu") -> Setup:
    """Work out how the peers are told the language pair."""
    from cubemt.checkpoints.opening import open_checkpoint

    checkpoint = open_checkpoint(model)
    frame = checkpoint.tokenizer.frame(source, target)
    prompt = "" if frame.forced else checkpoint.tokenizer.source.decode(frame.before)
    if frame.before and not frame.forced:
        prompt = f"{prompt or f'>>{frame.target}<<'} "
    return Setup(model, source, target, threads, device, "", prompt, frame.source, frame.forced)


def prepare(model: str, source: str, target: str, threads: int, scratch: Path) -> Setup:
    """Describe a model, and convert it for CTranslate2."""
    converted = scratch / "ctranslate2"
    converter = [
        sys.executable,
        "-m",
        "ctranslate2.converters.transformers",
        "--quantization",
        "int8",
    ]
    subprocess.run(
        [*converter, "--model", model, "--output_dir", converted], check=True, capture_output=True
    )
    return replace(describe(model, source, target, threads), converted=str(converted))


def start_up_command(name: str, setup: Setup) -> list[str]:
    if name == "cubemt":
        pair = ["--from", setup.source, "--to", setup.target, "--threads", str(setup.threads)]
        return [sys.executable, "-m", "cubemt", "translate", "-m", setup.model, *pair]
    return [sys.executable, __file__, name, json.dumps(asdict(setup))]


if __name__ == "__main__":
    given = Setup(**json.loads(sys.argv[2]))
    peer = Transformers(given) if sys.argv[1] == "transformers" else CTranslate2(given, workers=1)
    print(*peer.translate(sys.stdin.read().splitlines(), beam=4), sep="\n")
