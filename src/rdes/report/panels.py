"""Charts with a panel for each dataset."""

from collections.abc import Collection, Mapping
from itertools import cycle

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from rdes.report.charts import as_svg, colour_of

ByDataset = Mapping[str, Mapping[str, float]]
"""A figure for each dataset and method."""


def _panels(titles: Collection[str], height: float) -> tuple[Figure, dict[str, Axes]]:
    columns = 2 if len(titles) > 1 else 1
    rows = -(-len(titles) // columns)
    figure = Figure((11, 0.4 + height * rows))
    panels = {title: figure.add_subplot(rows, columns, i, title=title) for i, title in enumerate(titles, 1)}
    for axes in panels.values():
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return figure, panels


def _legend(figure: Figure) -> None:
    named = {str(line.get_label()): line for axes in figure.axes for line in axes.get_legend_handles_labels()[0]}
    if named:
        figure.legend(named.values(), named, loc="outside lower center", ncols=min(9, len(named)))


@as_svg
def averages(ours: ByDataset, papers: ByDataset) -> Figure:
    """The paper's Figure 3."""
    figure, panels = _panels(ours, 2.3)
    for dataset, axes in panels.items():
        methods = list(ours[dataset])
        axes.bar(range(len(methods)), list(ours[dataset].values()), color=[*map(colour_of, methods)])
        if theirs := {i: papers[dataset][method] for i, method in enumerate(methods) if method in papers[dataset]}:
            label = "the paper's mean, with other LLMs under another protocol"
            axes.plot(list(theirs), list(theirs.values()), "D", color="black", mfc="white", ms=4, label=label)
        axes.set_xticks(range(len(methods)), methods, rotation=45, ha="right", rotation_mode="anchor")
        axes.set_ylim(0, 1.05)
        axes.grid(False, axis="x")
    figure.supylabel("Accuracy, averaged over the LLMs", size=9)
    _legend(figure)
    return figure


@as_svg
def against_tokens(accuracies: ByDataset, tokens: ByDataset) -> Figure:
    figure, panels = _panels(accuracies, 2.6)
    shapes = dict(
        zip(dict.fromkeys(m for own in accuracies.values() for m in own), cycle("osD^v<>PXph*d"), strict=False)
    )
    for dataset, axes in panels.items():
        for method, accuracy in accuracies[dataset].items():
            point = tokens[dataset][method], accuracy
            axes.plot(*point, shapes[method], color=colour_of(method), alpha=0.8, label=method)
        axes.set(xlabel="Tokens an input", ylim=(-0.04, 1.04))
    figure.supylabel("Accuracy", size=9)
    _legend(figure)
    return figure


@as_svg
def against_k(accuracies: Mapping[str, Mapping[str, Mapping[int, float]]]) -> Figure:
    figure, panels = _panels(accuracies, 2.8)
    methods = list(dict.fromkeys(method for own in accuracies.values() for method in own))
    for title, axes in panels.items():
        for method, points in accuracies[title].items():
            axes.plot(list(points), list(points.values()), "o-", color=f"C{methods.index(method)}", label=method)
        axes.set(xlabel="k", xticks=sorted({k for points in accuracies[title].values() for k in points}))
    figure.supylabel("Accuracy", size=9)
    _legend(figure)
    return figure
