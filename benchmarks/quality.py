"""Train with the default settings for some minutes, and report test BLEU and memory.

    python benchmarks/quality.py DATA/multi30k --minutes 15
    python benchmarks/quality.py DATA/multi30k --minutes 10 --init google-t5/t5-small

The folder holds train, dev and test files named by language, such as train.en.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import psutil


def watch_memory(command: list[str]) -> list[float]:
    """Run a command, and return its resident megabytes at each second."""
    samples = []
    with subprocess.Popen(command) as process:
        while process.poll() is None:
            samples.append(psutil.Process(process.pid).memory_info().rss / 2**20)
            time.sleep(1)
    if process.returncode:
        sys.exit(process.returncode)
    return samples


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--pair", nargs=2, default=["en", "de"])
    parser.add_argument("--test", default="test2016", help="the test files' name")
    parser.add_argument("--init")
    parser.add_argument("-o", "--output", type=Path, help="where to keep the run")
    arguments, training_options = parser.parse_known_args()
    source, target = arguments.pair

    def file(name: str, language: str) -> str:
        return str(arguments.data / f"{name}.{language}")

    with tempfile.TemporaryDirectory() as scratch:
        run = arguments.output or Path(scratch)
        command = [
            sys.executable,
            "-m",
            "cubemt",
            "train",
            "--from",
            source,
            "--to",
            target,
            "-o",
            str(run),
        ]
        command += ["--source", file("train", source), "--target", file("train", target)]
        command += ["--dev-source", file("dev", source), "--dev-target", file("dev", target)]
        memory = watch_memory(
            command + training_options + ["--init", arguments.init] * bool(arguments.init)
        )
        quarter = -(-len(memory) // 4)
        peaks = [round(max(memory[at : at + quarter])) for at in range(0, len(memory), quarter)]
        log = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
        speed = statistics.median(entry["tokens_per_second"] for entry in log if "loss" in entry)
        print(f"{len(memory)} s, {speed:.0f} target tokens/s; peak MB in each quarter: {peaks}")

        import cubemt
        from cubemt.text.files import read_lines

        sources, references = (
            [*read_lines(Path(file(arguments.test, side)))] for side in arguments.pair
        )
        for name, model in {"before": arguments.init, "after": run}.items():
            if model:
                with warnings.catch_warnings(action="ignore"):
                    outputs = cubemt.Translator(model, source=source, target=target).translate(
                        sources
                    )
                (scores,) = cubemt.evaluate([outputs], [references], target)
                print(f"{name}: BLEU {scores['BLEU'].score:.2f}, chrF {scores['chrF'].score:.2f}")


if __name__ == "__main__":
    main()
