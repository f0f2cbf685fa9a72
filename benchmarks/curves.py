"""Draws the learning curves that `suite.py` last saved: curves.py OUT.png CONTEST [CONTEST ...]."""

import json
import math
import sys

from contests import CONTESTS, LIMIT
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, ScalarFormatter
from suite import RESULTS

PANELS_PER_ROW = 3


def draw(axes: Axes, title: str) -> None:
    runs = json.loads((RESULTS / f"{title}.json").read_text())
    runs = {name: seeds for name, seeds in runs.items() if CONTESTS[title].entrants[name].scored}
    colors = list(dict.fromkeys(name.partition(",")[0] for c in CONTESTS.values() for name in c.entrants))
    colors.remove(LIMIT)
    for name, seeds in runs.items():
        color = f"C{colors.index(name.partition(',')[0])}"
        for i, run in enumerate(seeds):
            seconds, returns = zip(*run["curve"], strict=True)
            axes.plot(seconds, returns, color + "-" * (1 + ("," in name)), lw=1, label=None if i else name)
    axes.axhline(CONTESTS[title].target, color="grey", linestyle=":")
    axes.set(title=title, xscale="log", xlabel="seconds since launch", ylabel="mean of 100 episodes")
    axes.xaxis.set_major_formatter(ScalarFormatter())
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.legend(fontsize=7, framealpha=0.5)


if __name__ == "__main__":
    path, *titles = sys.argv[1:]
    columns, rows = min(len(titles), PANELS_PER_ROW), math.ceil(len(titles) / PANELS_PER_ROW)
    figure = Figure((4.5 * columns, 3.2 * rows), layout="constrained")
    for index, title in enumerate(titles, 1):
        draw(figure.add_subplot(rows, columns, index), title)
    figure.savefig(path, dpi=90)
