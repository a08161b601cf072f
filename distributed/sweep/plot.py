"""Plots the trials' scores against each searched setting."""

import io
from collections.abc import Sequence

from matplotlib.figure import Figure

from photo2strokes.distributed.sweep.search import Search
from photo2strokes.distributed.sweep.trials import Trial

SYMBOLS = {"alpha": "α", "lambda": "λ", "gamma": "γ", "learning_rate": "learning rate"}
MARKS = {
    "finished": ("finished", "o", "tab:blue"),
    "stopped": ("stopped early", "v", "tab:grey"),
    "diverged": ("diverged, shown at 0", "x", "tab:red"),
}


def scores_png(trials: Sequence[Trial], winner: Trial, search: Search) -> bytes:
    figure = Figure((3.4 * len(search.ranges) + 1, 3.6), layout="constrained")
    panels = figure.subplots(1, len(search.ranges), sharey=True, squeeze=False)[0]
    for panel, (name, (low, high)) in zip(panels, search.ranges.items(), strict=True):
        for state, (label, marker, colour) in MARKS.items():
            if shown := [trial for trial in trials if trial.state == state]:
                scores = [0 if state == "diverged" else trial.score for trial in shown]
                panel.scatter([trial.weights[name] for trial in shown], scores, marker=marker, c=colour, label=label)
        panel.scatter(winner.weights[name], winner.score, s=170, facecolors="none", edgecolors="black", label="winner")
        panel.set(xscale="log", xlim=(low / 1.2, high * 1.2), xlabel=SYMBOLS[name])
    panels[0].set_ylabel("best validation score")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(picture := io.BytesIO(), format="png", dpi=110)
    return picture.getvalue()
