"""Draws docs/speed.svg from the speed-ups in docs/performance.md."""

import re
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
LABELS = {
    "mlp": "MLP",
    "cnn": "Small CNN",
    "rnn": "Small LSTM",
    "bow": "Bag of words",
    "sentiment": "Two LSTMs of 400",
    "resnet20": "ResNet-20",
    "bert": "BERT-base",
}
SECTIONS = {"GPU": ("One H100", "#0b6bcb"), "CPU": ("Two CPU cores", "#c2620a")}
LEFT, TOP, UNIT, ROW, BAR = 140, 44, 100, 40, 15


def speed_ups(section: str) -> dict[str, float]:
    """The last cell of each workload's row."""
    text = (DOCS / "performance.md").read_text().split(f"\n## {section}\n")[1].split("\n#")[0]
    rows = re.findall(r"^\| `([\w-]+)` \|.*\| ([\d.]+)\N{MULTIPLICATION SIGN}[^|]*\|$", text, re.M)
    return {name: float(ratio) for name, ratio in rows}


def label(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{words}</text>'


def bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:g}" y="{y:g}" width="{width:g}" height="{BAR - 1}" fill="{colour}"/>'


def main() -> None:
    bottom = TOP + ROW * len(LABELS)
    shapes = [
        f'<path d="M{LEFT + UNIT} {TOP - 6}V{bottom}" stroke="#888" stroke-dasharray="3"/>',
        label(LEFT + UNIT, bottom + 16, "the best peer", "middle"),
    ]
    for row, words in enumerate(LABELS.values()):
        shapes.append(label(LEFT - 10, TOP + ROW * row + BAR + 4, words, "end"))
    for series, (section, (title, colour)) in enumerate(SECTIONS.items()):
        shapes += [
            bar(LEFT + 130 * series, 12, BAR, colour),
            label(LEFT + 130 * series + 22, 24, title),
        ]
        ratios = speed_ups(section)
        for row, name in enumerate(LABELS):
            if name in ratios:
                y, width = TOP + ROW * row + BAR * series, ratios[name] * UNIT
                shapes.append(bar(LEFT, y, width, colour))
                shapes.append(label(LEFT + max(width, UNIT) + 5, y + 12, f"{ratios[name]:g}&#215;"))
    size = f'width="{LEFT + 11 * UNIT // 2}" height="{bottom + 26}"'
    start = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    lines = [start, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"]
    (DOCS / "speed.svg").write_text("\n".join(lines))


if __name__ == "__main__":
    main()
