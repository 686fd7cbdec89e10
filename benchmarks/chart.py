"""Draws each model's speed against each peer, on a scale where halving is as far as doubling."""

from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from benchmarks.results import TITLES, ModelResult, Results
from benchmarks.tables import threads_title

# Shapes as well as colours tell the peers apart.
STYLES = {"litert": ("o", "#0b5cad"), "onnxruntime": ("s", "#c96a00"), "openvino": ("^", "#5b3a8c")}
TICKS = (0.25, 0.5, 1, 2, 4)
LIMITS = (0.2, 5.0)
LANE_HEIGHT = 0.22


def draw_point(axes: Axes, ratio: float, row: float, peer: str, inexact: bool) -> None:
    """A ratio beyond the scale is drawn at its end, with the value beside it."""
    marker, colour = STYLES[peer]
    x = min(max(ratio, TICKS[0]), TICKS[-1])
    axes.plot([1, x], [row, row], color=colour, linewidth=0.7, alpha=0.5)
    axes.plot(x, row, marker, color=colour, mfc="white" if inexact else colour, markersize=4.5)
    if x != ratio:
        offset, side = (5, "left") if ratio > 1 else (-5, "right")
        text = f"{ratio:.0f}x" if ratio >= 10 else f"{ratio:.2g}x"
        style = {"ha": side, "va": "center", "fontsize": 6, "color": colour}
        axes.annotate(text, (x, row), (offset, 0), textcoords="offset points", **style)


def draw_panel(axes: Axes, models: list[ModelResult], peers: list[str], threads: int) -> None:
    axes.axvspan(LIMITS[0], 1, color="#fdecea", linewidth=0)
    axes.axvspan(1, LIMITS[1], color="#eaf6ec", linewidth=0)
    axes.axvline(1, color="black", linewidth=0.8)
    for row, model in enumerate(models):
        axes.axhline(row + 0.5, color="white", linewidth=1)
        for lane, peer in enumerate(peers):
            ratio, timing = model.ratio([peer], threads), model.timing(peer, threads)
            if ratio and timing:
                shift = (lane - (len(peers) - 1) / 2) * LANE_HEIGHT
                draw_point(axes, ratio, row + shift, peer, timing.mismatch is not None)
    axes.set_xscale("log")
    axes.set_xlim(*LIMITS)
    axes.set_xticks(TICKS, [f"{tick:g}x" for tick in TICKS])
    axes.minorticks_off()
    axes.set_yticks(range(len(models)), [model.name for model in models])
    axes.set_ylim(len(models) - 0.5, -0.5)
    axes.set_title(threads_title(threads))
    axes.set_xlabel("← Ferrule is slower        Ferrule is faster →")


def draw(results: Results, path: Path) -> None:
    # A fixed salt and no date make the file depend on the results alone.
    matplotlib.rcParams.update({"font.size": 9, "svg.hashsalt": "0", "text.parse_math": False})
    models = sorted(results.models, key=lambda model: (model.quantized, model.name))
    size = (2.5 + 3.6 * len(results.threads), 1.6 + 0.3 * len(models))
    figure = Figure(figsize=size, layout="constrained")
    (panels,) = figure.subplots(1, len(results.threads), sharey=True, squeeze=False)
    for axes, threads in zip(panels, results.threads, strict=True):
        draw_panel(axes, models, results.peers, threads)

    keys = [
        Line2D([], [], ls="", marker=STYLES[peer][0], color=STYLES[peer][1], label=TITLES[peer])
        for peer in results.peers
    ]
    keys.append(
        Line2D([], [], ls="", marker="o", color="grey", mfc="white", label="peer is inexact")
    )
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False)
    figure.suptitle(f"The peer's time over Ferrule's, on {results.processor}")
    figure.savefig(path, metadata={"Date": None})
