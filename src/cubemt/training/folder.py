"""A run's folder: a model folder (see checkpoints/native.py), and what resuming needs.

run.json                  the command, the recipe as sized, and at the end the result
checkpoint.safetensors    the latest weights, optimiser state and counters
metrics.jsonl             losses and validations; curves.svg plots them
data/                     the encoded corpus, until the run ends
"""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from cubemt.checkpoints import native
from cubemt.checkpoints.folder import read_json
from cubemt.errors import InputError

_LOCK = ".lock"


def _differences(
    stored: Mapping[str, Any], given: Mapping[str, Any], prefix: str = ""
) -> Iterator[str]:
    for key in sorted(stored.keys() | given.keys()):
        old, new = stored.get(key), given.get(key)
        if isinstance(old, Mapping | None) and isinstance(new, Mapping | None):
            yield from _differences(old or {}, new or {}, f"{prefix}{key}.")
        elif old != new:
            yield f"{prefix}{key}".removeprefix("recipe.")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.record_file, self.data = path / "run.json", path / "data"
        self.checkpoint, self.metrics = path / "checkpoint.safetensors", path / "metrics.jsonl"
        self.curves, self.weights = path / "curves.svg", path / native.WEIGHTS

    def record(self) -> dict[str, Any]:
        record = read_json(self.record_file)
        native.check_format(record, self.record_file)
        return record

    def add_to_record(self, **facts: Any) -> None:
        native.write_json(self.record_file, self.record() | facts)

    @contextmanager
    def claimed(self, command: Mapping[str, Any]) -> Iterator[None]:
        """Hold the folder for a command, unless it has anything of another's to lose."""
        if self.path.exists() and not self.record_file.exists():
            leftovers = {_LOCK, *(path.name for path in self.path.glob(".run.json.*.partial"))}
            if not self.path.is_dir() or {path.name for path in self.path.iterdir()} - leftovers:
                raise InputError(f"{self.path} exists and is not a training run; choose another -o")
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / _LOCK).acquire(blocking=False)
        except Timeout:
            raise InputError(f"another process is training in {self.path}") from None
        with lock:
            if self.record_file.exists() and "recipe" in (record := self.record()):
                if changed := [*_differences(record["command"], command)]:
                    raise InputError(
                        f"{self.path} holds a run with different {', '.join(changed)}; "
                        f"choose another -o, with --init {self.path} to continue from it"
                    )
            else:  # new, or stopped before it had begun to train
                native.write_json(self.record_file, {"format": native.FORMAT, "command": command})
                self.remove_data()
                shutil.rmtree(self.path / native.PRETRAINED, ignore_errors=True)
                (self.path / native.VOCABULARY).unlink(missing_ok=True)
            for partial in self.path.glob(".*.partial"):
                partial.unlink()
            yield

    def finish(self, result: Mapping[str, Any]) -> None:
        self.add_to_record(result=result)
        self.remove_data()

    def remove_data(self) -> None:
        shutil.rmtree(self.data, ignore_errors=True)

    def log(self, **facts: Any) -> None:
        with self.metrics.open("a", encoding="utf-8") as file:
            file.write(json.dumps(facts) + "\n")

    def log_size(self) -> int:
        return self.metrics.stat().st_size if self.metrics.exists() else 0

    def rewind_log(self, size: int) -> None:
        """Forget what was logged after a checkpoint, since it will be done again."""
        if self.log_size() > size:
            os.truncate(self.metrics, size)

    def read_log(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.metrics.read_text("utf-8").splitlines()]
