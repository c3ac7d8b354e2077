"""Print the chart of docs/performance.md: a bar for each row of the tables that have the columns Work and Ratio."""

import sys
from html import escape
from pathlib import Path
from typing import NamedTuple

PAGE = Path(__file__).resolve().parent.parent / "docs" / "performance.md"
WIDTH, LEFT, ROW, UNIT = 860, 400, 20, 100  # pixels: of the picture, the labels, a bar's line, and a ratio of 1
COLORS = {"prompt": "#d9822b", "decode": "#2b6cb0"}


class Bar(NamedTuple):
    model: str
    work: str
    ratio: float


def panels_of(page: str) -> dict[str, list[Bar]]:
    """By the heading above each table. An empty Model is that of the row before; a row without a ratio has no bar."""
    panels: dict[str, list[Bar]] = {}
    heading = model = ""
    columns: list[str] = []
    for line in page.splitlines():
        cells = [cell.strip().replace("`", "") for cell in line.split("|")[1:-1]]
        if not line.startswith("|"):
            heading = line.lstrip("# ") if line.startswith("##") else heading
            columns = []
        elif not columns:
            columns = cells
        elif {"Work", "Ratio"} <= set(columns) and cells[0] != "---":
            row = dict(zip(columns, cells, strict=True))
            model = row["Model"] or model
            if row["Ratio"]:
                panels.setdefault(heading, []).append(Bar(model, row["Work"], float(row["Ratio"])))
    return panels


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{style}>{escape(words)}</text>'


def draw(panels: dict[str, list[Bar]]) -> str:
    shapes = [text(10, ROW, "Treadle's speed as a multiple of the fastest peer's, which is the dashed line")]
    y = ROW
    for heading, bars in panels.items():
        y += 2 * ROW
        shapes.append(text(10, y, heading, ' font-weight="bold"'))
        top = y + 4
        for bar in bars:
            y += ROW
            color = COLORS["prompt" if bar.work.startswith("prompt") else "decode"]
            shapes += [
                text(LEFT - 8, y, f"{bar.model}: {bar.work}", ' text-anchor="end"'),
                f'<rect x="{LEFT}" y="{y - 12}" width="{bar.ratio * UNIT:.0f}" height="15" fill="{color}"/>',
                text(LEFT + max(bar.ratio, 1) * UNIT + 6, y, f"{bar.ratio:.2f}"),
            ]
        shapes.append(f'<path d="M{LEFT + UNIT} {top}V{y + 8}" stroke="black" stroke-dasharray="3"/>')
    frame = f'viewBox="0 0 {WIDTH} {y + ROW}" width="{WIDTH}" font-family="sans-serif" font-size="13"'
    ground = '<rect width="100%" height="100%" fill="white"/>'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', ground, *shapes, "</svg>\n"])


if __name__ == "__main__":
    sys.stdout.write(draw(panels_of(PAGE.read_text())))
