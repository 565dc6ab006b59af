"""Charts as SVG. The same figures give the same bytes, and no text is read as a formula."""

import io
import math
from collections.abc import Callable, Mapping
from functools import wraps
from itertools import cycle
from typing import Any

import pandas as pd
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from rdes.report.wording import Scores, percent
from rdes.rl.training import Curve

BLUE, ORANGE, GREY, GREEN = "#2563b0", "#d9730d", "#6b7785", "#1e8449"
SMOOTHING = 0.1
"""The share of a curve's points that its moving mean takes in on either side."""
STYLE: dict[str, Any] = {
    "svg.hashsalt": "rdes",
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans"],
    "figure.constrained_layout.use": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "grid.color": "#e8ecf0",
    "legend.frameon": False,
}


def as_svg[**P](draw: Callable[P, Figure]) -> Callable[P, str]:
    @wraps(draw)
    def drawn(*args: P.args, **kwargs: P.kwargs) -> str:
        file = io.StringIO()
        with style.context(["default", STYLE]):
            metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
            draw(*args, **kwargs).savefig(file, format="svg", metadata=metadata)
        svg = file.getvalue()
        return svg[svg.index("<svg") :]

    return drawn


def colour_of(method: str) -> str:
    return ORANGE if method == "no-llm" else BLUE if method.startswith("rdes") else GREY


def _method_rows(accuracies: Mapping[str, float]) -> tuple[Figure, Axes]:
    """A row for each method with its accuracy as a dot, and a line through that of no-llm."""
    figure = Figure((8, 0.7 + 0.27 * len(accuracies)))
    axes = figure.subplots()
    rows = range(len(accuracies))
    axes.scatter(list(accuracies.values()), rows, c=[colour_of(method) for method in accuracies], zorder=3)
    if "no-llm" in accuracies:
        axes.axvline(accuracies["no-llm"], color=ORANGE, linestyle=":", linewidth=1)
    axes.set_yticks(rows, list(accuracies))
    axes.set_ylim(len(accuracies) - 0.5, -0.5)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    figures = axes.secondary_yaxis("right")
    figures.set_yticks(rows, [percent(accuracy) for accuracy in accuracies.values()])
    for side in (axes, figures):
        side.tick_params(axis="y", length=0)
        side.spines[["left", "right"]].set_visible(False)
    return figure, axes


@as_svg
def accuracy_intervals(scores: Scores) -> Figure:
    figure, axes = _method_rows({method: own["accuracy"] for method, own in scores.items()})
    for row, (method, own) in enumerate(scores.items()):
        axes.plot([own["ci_low"], own["ci_high"]], [row, row], color=colour_of(method))
    axes.set_xlabel("Accuracy, with its 95% interval")
    return figure


def _accuracy_against(scores: Scores, total: str, inputs: int, name: str) -> tuple[Figure, Axes]:
    """A mark for each method with its interval, at its `total` for this many inputs."""
    figure = Figure((8, 3))
    axes = figure.subplots()
    marks = cycle(zip("osD^", (11, 5, 6, 7), strict=True))  # the first is large, since it may lie under no-llm
    for (method, own), (marker, size) in zip(scores.items(), marks, strict=False):
        effort, colour = inputs * own[total] / own["n"], colour_of(method)
        axes.plot([effort, effort], [own["ci_low"], own["ci_high"]], color=colour, alpha=0.5)
        face = "white" if method == "rdes-untrained" else colour
        axes.plot(effort, own["accuracy"], marker, ms=size, color=colour, mfc=face, label=method, zorder=3)
    axes.set(xlabel=name, ylabel="Accuracy")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure, axes


@as_svg
def accuracy_against_calls(scores: Scores, narrowing: pd.DataFrame | None) -> Figure:
    figure, axes = _accuracy_against(scores, "llm_calls", 1000, "LLM calls per 1,000 inputs")
    if narrowing is not None and len(narrowing) > 1:
        axes.plot(1000 * narrowing.asked, narrowing.accuracy, color=BLUE, linewidth=1.2, label="rdes, narrower gate")
    axes.update_datalim([(1000, 0)], updatey=False)
    axes.autoscale_view()
    figure.legend(loc="outside right upper")
    return figure


@as_svg
def accuracy_against_prompts(scores: Scores) -> Figure:
    figure, _ = _accuracy_against(scores, "prompt_tokens", 1, "Prompt tokens per input")
    figure.legend(loc="outside right upper")
    return figure


@as_svg
def accuracy_against_coverage(curve: pd.DataFrame) -> Figure:
    figure = Figure((8, 2.8))
    axes = figure.subplots()
    axes.plot(curve.coverage, curve.accuracy, color=BLUE, clip_on=False)
    axes.set(xlabel="Inputs that get a label, the surest first", ylabel="Accuracy on those", xlim=(0, 1))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return figure


@as_svg
def reliability(bins: pd.DataFrame) -> Figure:
    figure = Figure((8, 2.8))
    axes, counts = figure.subplots(1, 2)
    axes.plot([0, 1], [0, 1], color=GREY, linestyle=":", label="perfect calibration")
    axes.plot(bins.confidence, bins.accuracy, "o-", color=BLUE, clip_on=False)
    axes.set(title="How often it is right", ylim=(0, 1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="best")
    counts.bar(bins.confidence, bins.n, width=0.03, color=BLUE, clip_on=False)
    counts.set_title("How many inputs")
    counts.locator_params(axis="y", integer=True)
    for panel in (axes, counts):
        panel.set(xlabel="Confidence", xlim=(0, 1))
        panel.xaxis.set_major_formatter(PercentFormatter(1))
    return figure


@as_svg
def learning(curve: Curve) -> Figure:
    points = pd.DataFrame(curve).set_index("episode")
    smooth = points.rolling(2 * math.ceil(SMOOTHING * len(points)) + 1, min_periods=1, center=True).mean()
    figure = Figure((9, 2.5))
    reward, variety = figure.subplots(1, 2, width_ratios=[5, 3])
    lines: list[tuple[Axes, pd.DataFrame, str, str | None, dict[str, Any]]] = [
        (reward, points, "reward", None, {"color": BLUE, "alpha": 0.2}),
        (reward, smooth, "reward", "reward, smoothed", {"color": BLUE}),
        (reward, smooth, "accuracy_reward", "its accuracy term", {"color": GREEN, "linewidth": 1}),
        (reward, points, "validation_reward", "that term on validation", {"color": GREEN, "marker": "o", "ls": ""}),
        (variety, smooth, "diversity", "diversity, smoothed", {"color": ORANGE}),
        (variety, points, "lambda", "λ, its weight", {"color": GREY, "linestyle": "--"}),
    ]
    for axes, source, column, label, look in lines:
        if column in source:
            axes.plot(source[column].dropna(), label=label, **look)
    for axes, title in ((reward, "Reward an episode"), (variety, "Diversity and λ")):
        axes.set(title=title, xlabel="Episode")
    figure.legend(loc="outside right upper")
    return figure
