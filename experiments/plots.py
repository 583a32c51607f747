"""The results as plots."""

from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, ScalarFormatter

from experiments.lab import Run, read_outcome
from experiments.searches import BEAMS, METHODS, Subject
from experiments.studies import Comparison
from experiments.tables import ARCHITECTURES, NAMES

_CURVES = {"nll": "training loss", "dev_loss": "development loss", "bleu": "development BLEU"}
_SMOOTHING = 5  # entries of the log


def _save(figure: Figure, path: Path) -> None:
    for axes in figure.axes:
        axes.grid(alpha=0.3)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "cubemt"}):
        figure.savefig(path, metadata={"Date": None})


def _mean_curve(runs: list[Run], key: str, work: Path) -> np.ndarray:
    """Rows of a step and a value from the log, averaged over the seeds."""
    curves = []
    for run in runs:
        log = read_outcome(run, work)["log"]
        entries = [entry for entry in log if key in entry and not entry.get("averaged")]
        curves.append([(entry["step"], entry[key]) for entry in entries])
    curve = np.mean(curves, axis=0)
    if key == "nll" and len(curve) > _SMOOTHING:
        return np.lib.stride_tricks.sliding_window_view(curve, _SMOOTHING, axis=0).mean(axis=2)
    return curve


def plot_oracles(oracles: dict[str, Comparison], work: Path, path: Path) -> None:
    figure = Figure(figsize=(11, 6), layout="constrained")
    panels = figure.subplots(len(oracles), len(_CURVES), squeeze=False)
    for row, (name, comparison) in zip(panels, oracles.items(), strict=True):
        for axes, (key, title) in zip(row, _CURVES.items(), strict=True):
            axes.set(title=f"{ARCHITECTURES[name]}: {title}", xlabel="Update")
            for label, runs in comparison.items():
                curve = _mean_curve(runs, key, work)
                axes.plot(*curve.T, marker="" if key == "nll" else ".", label=label)
    _save(figure, path)


def plot_searches(subjects: dict[str, Subject], path: Path) -> None:
    figure = Figure(figsize=(11, 6.5), layout="constrained")
    for index, (name, subject) in enumerate(subjects.items()):
        column, row = divmod(index, 2)  # each model is above its self-normalised twin
        axes = figure.add_subplot(2, 3, 3 * row + column + 1)
        grid = subject.grid()
        axes.set(title=name, xlabel="Milliseconds a sentence", ylabel="BLEU", xscale="log")
        axes.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
        for method in METHODS:
            outcomes = [grid[method, beam] for beam in BEAMS]
            points = [(outcome["milliseconds"], outcome["bleu"]) for outcome in outcomes]
            (line,) = axes.plot(
                *zip(*points, strict=True), marker=".", label=NAMES[method].strip("`")
            )
            for beam, point in zip(BEAMS, points, strict=True):
                axes.annotate(str(beam), point, fontsize=7, color=line.get_color())
    _save(figure, path)
