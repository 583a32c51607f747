"""Train with the default settings for some minutes, and report test BLEU and memory.

    python benchmarks/quality.py DATA/multi30k --minutes 15
    python benchmarks/quality.py DATA/multi30k --minutes 10 --init google-t5/t5-small

The folder holds train, dev and test files named by language, such as train.en.
"""

import json
import math
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import psutil
from common import bleu_and_chrf, new_parser

import cubemt
from cubemt.text.files import read_lines


def watch_memory(command: list[str | Path]) -> list[float]:
    """Run a command, and return its resident megabytes at each second."""
    samples = []
    with subprocess.Popen(command) as process:
        while process.poll() is None:
            samples.append(psutil.Process(process.pid).memory_info().rss / 2**20)
            time.sleep(1)
    if process.returncode:
        sys.exit(process.returncode)
    return samples


def report_training(run: Path, memory: list[float]) -> None:
    quarter = math.ceil(len(memory) / 4)
    peaks = [round(max(memory[at : at + quarter])) for at in range(0, len(memory), quarter)]
    log = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    speed = statistics.median(entry["tokens_per_second"] for entry in log if "loss" in entry)
    print(f"{len(memory)} s, {speed:.0f} target tokens/s; peak MB in each quarter: {peaks}")


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--pair", nargs=2, default=["en", "de"])
    parser.add_argument("--test", default="test2016", help="the test files' name")
    parser.add_argument("--init")
    parser.add_argument("-o", "--output", type=Path, help="where to keep the run")
    arguments, training_options = parser.parse_known_args()
    source, target = arguments.pair

    def file(name: str, language: str) -> Path:
        return arguments.data / f"{name}.{language}"

    def report_quality(label: str, model: str | Path) -> None:
        translator = cubemt.Translator(model, source=source, target=target)
        with warnings.catch_warnings(action="ignore"):
            outputs = translator.translate(read_lines(file(arguments.test, source)))
        references = [*read_lines(file(arguments.test, target))]
        bleu, chrf = bleu_and_chrf(outputs, references, target)
        print(f"{label}: BLEU {bleu:.2f}, chrF {chrf:.2f}")

    command: list[str | Path] = [
        sys.executable,
        "-m",
        "cubemt",
        "train",
        "--from",
        source,
        "--to",
        target,
    ]
    command += ["--source", file("train", source), "--target", file("train", target)]
    command += ["--dev-source", file("dev", source), "--dev-target", file("dev", target)]
    if arguments.init:
        command += ["--init", arguments.init]
    with tempfile.TemporaryDirectory() as scratch:
        run = arguments.output or Path(scratch)
        memory = watch_memory([*command, "-o", run, *training_options])
        report_training(run, memory)
        if arguments.init:
            report_quality("before", arguments.init)
        report_quality("after", run)


if __name__ == "__main__":
    main()
