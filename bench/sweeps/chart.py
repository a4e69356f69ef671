"""Speed relative to the peer, as SVG. There is no background, and every colour reads on both white and black."""

import math
import statistics
from collections import defaultdict
from html import escape

from .results import WORKLOAD_PREFIX, Result

GREY, FASTER, SLOWER = "#7a828c", "#2f81f7", "#d9730d"
WIDTH, PLOT_LEFT, PLOT_RIGHT, ROW = 780, 220, 620, 22
TITLES = {
    "layer": "One adapted layer",
    "generate": "Generation",
    "load": "Loading and quantizing",
    "eval": "Evaluation",
    "classify": "Classifying",
    "checkpoint": "Checkpoints",
    "start-up": "Start-up to first step",
    "tokenize": "Tokenizing",
    "merge": "Merging",
    "export": "Exporting",
    "threads": "1, 2 and 16 threads",
}


def times(speed: float) -> str:
    return f"{speed:.0f}×" if speed >= 10 else f"{speed:.1f}×" if speed >= 1 else f"{speed:.2f}×"


def text(x: float, y: float, content: str, anchor: str = "start", weight: str = "normal") -> str:
    return f'<text x="{x:.1f}" y="{y + 4.5}" text-anchor="{anchor}" font-weight="{weight}">{escape(content)}</text>'


def line(x1: float, y1: float, x2: float, y2: float, colour: str, width: float, opacity: float = 1) -> str:
    ends = f'x1="{x1:.1f}" y1="{y1}" x2="{x2:.1f}" y2="{y2}"'
    return f'<line {ends} stroke="{colour}" stroke-width="{width}" stroke-opacity="{opacity}"/>'


def sections(workloads: list[Result], swept: list[Result]) -> dict[str, dict[str, list[float]]]:
    groups = defaultdict(list)
    for each in swept:
        peer = "" if each.peer == "PEFT" else f" ({each.peer})"
        groups[TITLES[each.name.split("/")[0]] + peer].append(each.speed)
    steps = {each.name.removeprefix(WORKLOAD_PREFIX): [each.speed] for each in workloads}
    titled = {"A training step": steps, "The sweep: median, and worst to best": groups}
    return {title: rows for title, rows in titled.items() if rows}


def draw(workloads: list[Result], swept: list[Result]) -> str:
    octaves = [0, 1, *(math.log2(each.speed) for each in [*workloads, *swept])]
    low, high = math.floor(min(octaves)), math.ceil(max(octaves))

    def x(speed: float) -> float:
        return PLOT_LEFT + (PLOT_RIGHT - PLOT_LEFT) * (math.log2(speed) - low) / (high - low)

    parts, y = [], 0
    for title, rows in sections(workloads, swept).items():
        y += ROW
        parts.append(text(8, y, title, weight="bold"))
        for octave in range(low, high + 1):
            ends = x(2**octave), y + ROW // 2, x(2**octave), y + ROW // 2 + ROW * len(rows)
            parts.append(line(*ends, GREY, 1, 0.25 if octave else 1))
        for label, speeds in rows.items():
            y += ROW
            middle, worst, best = statistics.median(speeds), min(speeds), max(speeds)
            parts += [
                text(PLOT_LEFT - 12, y, label, "end"),
                line(x(1), y, x(middle), y, FASTER if middle >= 1 else SLOWER, 14, 0.7),
                text(PLOT_RIGHT + 50, y, times(middle), "end", "bold"),
            ]
            if len(speeds) > 1:
                parts += [
                    line(x(worst), y, x(best), y, GREY, 1.5),
                    text(PLOT_RIGHT + 60, y, f"{times(worst)} to {times(best)}"),
                ]
                parts += [line(x(end), y - 4, x(end), y + 4, GREY, 1.5) for end in (worst, best)]
        y += ROW // 2
    parts += [text(x(2**octave), y + 12, f"{2**octave:g}×", "middle") for octave in range(low, high + 1)]
    caption = "graft's speed relative to PEFT, or to the peer named"
    parts.append(text((PLOT_LEFT + PLOT_RIGHT) / 2, y + 12 + ROW, caption, "middle"))
    height = y + 12 + 2 * ROW
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" '
        f'role="img" font-family="Helvetica, Arial, sans-serif" font-size="13" fill="{GREY}">'
    )
    return "\n".join([head, f"<title>{caption}</title>", *parts, "</svg>\n"])
