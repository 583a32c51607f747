"""What a run tells its user, on stderr."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import Progress

from cubemt.checkpoints.checkpoint import SELF_NORMALISED_WITHIN
from cubemt.training.run.validation import Quality


class Report:
    def __init__(self, quiet: bool) -> None:
        self.console = Console(
            stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False, soft_wrap=True
        )
        self.bar = Progress(
            console=self.console,
            disable=quiet or not self.console.is_terminal,
            refresh_per_second=2,
            transient=True,
            speed_estimate_period=300,
        )
        self.task = self.bar.add_task("Training", total=1)

    @contextmanager
    def showing_progress(self) -> Iterator[None]:
        if self.bar.disable:
            yield
        else:
            with self.bar:
                yield

    def say(self, message: str) -> None:
        self.console.print(f"cubemt: {message}")

    def advance(self, progress: float, step: int, nll: float) -> None:
        self.bar.update(self.task, completed=progress, description=f"Step {step}, loss {nll:.2f}")

    def validated(self, step: int, quality: Quality, averaged: bool) -> None:
        weights = f"step {step}, averaged" if averaged else f"step {step}"
        self.say(
            f"{weights}: BLEU {quality.bleu:.2f}, "
            f"chrF {quality.chrf:.2f}, loss {quality.dev_loss:.3f}, "
            f"mean |log Z| {quality.mean_abs_log_z:.2f}"
        )

    def kept(self, facts: Mapping[str, Any], folder: Path, *, self_norm: bool) -> None:
        weights = (
            f"the weights of step {facts['step']}"
            if facts["step"]
            else "the starting model, which training did not beat"
        )
        self.say(f"kept {weights}, BLEU {facts['bleu']:.2f}, in {folder}")
        if self_norm and facts["mean_abs_log_z"] > SELF_NORMALISED_WITHIN:
            self.say(
                f"its mean |log Z| is {facts['mean_abs_log_z']:.2f}, over "
                f"{SELF_NORMALISED_WITHIN}, so it is not self-normalised and search keeps the "
                "softmax; train for longer, or with a larger --self-norm"
            )
