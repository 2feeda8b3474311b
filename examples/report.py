"""Combine five pollsters' approval ratings, then write the report and a picture of two charts.

python examples/report.py [FOLDER] writes report.html and demo.png there, or in the current folder.
"""

import sys
from datetime import date
from pathlib import Path

import numpy as np
from matplotlib import image
from matplotlib.backends.backend_agg import FigureCanvasAgg
from river import datasets

from hedgerow import replay
from hedgerow.replay import plots


def polls():
    """Yield river's rows, with real dates in place of day numbers."""
    for x, y in datasets.TrumpApproval():
        yield {"date": date.fromordinal(x.pop("ordinal_date")), **x}, y


def pixels(figure):
    """Draw a figure with fixed margins, so that its time axis lines up with another's."""
    figure.axes[0].set_xlabel("")
    figure.set_layout_engine(None)
    figure.set(dpi=110, figheight=2.5)
    figure.subplots_adjust(left=0.07, right=0.98, top=0.96, bottom=0.25)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())


if __name__ == "__main__":
    folder = Path(*sys.argv[1:2])
    result = replay.run(polls(), "approval", time="date")
    result.report(folder / "report.html")
    charts = plots.forecast(result, close_up=False), plots.weights(result)
    axes = charts[0].axes[0]
    axes.plot(result.steps["date"], result.forecasts, color="0.8", linewidth=0.5, zorder=1)
    axes.text(
        0.99, 0.03, "in grey, the five pollsters", transform=axes.transAxes, ha="right", color="0.4"
    )
    image.imsave(folder / "demo.png", np.vstack([pixels(it) for it in charts]))
    print(result.summary())
