"""A plot of a run's loss and BLEU, as SVG."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cubemt.text.files import replacing

_PANELS = {
    "Loss per token (nats)": {"nll": "training", "dev_loss": "development"},
    "Development score": {"bleu": "BLEU", "chrf": "chrF"},
}


def plot_curves(log: Sequence[Mapping[str, Any]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4), layout="constrained")
    for axes, (title, lines) in zip(figure.subplots(1, 2), _PANELS.items(), strict=True):
        for key, label in lines.items():
            entries = [entry for entry in log if key in entry and not entry.get("averaged")]
            steps = [entry["step"] for entry in entries]
            values = [entry[key] for entry in entries]
            axes.plot(steps, values, marker="" if key == "nll" else "o", label=label)
        axes.set(title=title, xlabel="Step")
        axes.grid(alpha=0.3)
        axes.legend()
    with replacing(path) as temporary:
        figure.savefig(temporary, format=path.suffix[1:])
