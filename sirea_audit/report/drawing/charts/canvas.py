"""Drawing one panel: text, lines, markers and a legend."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from xml.etree.ElementTree import Element, SubElement, tostring

from sirea_audit.report.drawing.blocks import Chart

WIDTH = 352
INK, MUTED, FAINT = "#1c2430", "#566173", "#e3e7ed"
_NAMESPACE = "http://www.w3.org/2000/svg"
_FONT = "Arial, Helvetica, sans-serif"

_SHAPES = {
    "circle": "m-3.6 0a3.6 3.6 0 1 0 7.2 0a3.6 3.6 0 1 0-7.2 0z",
    "square": "m-3.2-3.2h6.4v6.4h-6.4z",
    "triangle": "m0-4.2l4 7.2h-8z",
    "diamond": "m0-4.4l4.4 4.4l-4.4 4.4l-4.4-4.4z",
    "wedge": "m0 4.2l4-7.2h-8z",
    "cross": "m-3.5-3.5l7 7m0-7l-7 7",
    "plus": "m-4.5 0h9m-4.5-4.5v9",
    "tick": "m0-4v8",
    "dot": "m-1 0a1 1 0 1 0 2 0a1 1 0 1 0-2 0z",
}


@dataclass(frozen=True)
class Style:
    """Series differ in shape or dash as well as in colour. With no `shape`, a style is a line."""

    colour: str
    shape: str | None = None
    dash: str | None = None
    hollow: bool = False


#: Okabe and Ito's colours, which readers with colour blindness can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#b87f00", "#1c2430", "#3d9bd1", "#566173")
_DASHES = (None, "6 3", "2 2", "8 2 2 2", "12 3", "1 4", "4 4", "8 2 2 2 2 2")
MARKERS = tuple(Style(colour, shape) for colour, shape in zip(_COLOURS, _SHAPES, strict=False))
LINES = tuple(Style(colour, dash=dash) for colour, dash in zip(_COLOURS, _DASHES, strict=True))
REFERENCE, THRESHOLD = Style(MUTED, dash="2 3"), Style("#b3261e", dash="6 3")


def text_width(text: str, size: float = 11) -> float:
    """An estimate on the wide side: the reader's font is not known."""
    return size * sum(_character_width(character) for character in text)


def _character_width(character: str) -> float:
    if character in "mwMW@%" or unicodedata.east_asian_width(character) in "WF":
        return 0.95
    return 0.32 if character in " ,.:;()'fijlrt-" else 0.72 if character.isupper() else 0.57


def shortened(text: str, width: float, size: float = 11) -> str:
    """The middle gives way, since names often differ only at their end."""
    if text_width(text, size) <= width:
        return text
    kept = min(len(text) // 2, int(width / size / 0.6))
    while kept > 1 and text_width(f"{text[:kept]}…{text[-kept:]}", size) > width:
        kept -= 1
    return f"{text[:kept]}…{text[-kept:]}"


def _shared(texts: Sequence[str]) -> int:
    """The length of their common beginning."""
    return len([*takewhile(lambda letters: len({*letters}) == 1, zip(*texts, strict=False))])


def distinct_labels(texts: Sequence[str], width: float) -> list[str]:
    """Shortened so that no two look alike: names that would, lose the ends that they share."""
    labels = [shortened(text, width) for text in texts]
    for label in dict.fromkeys(labels):
        alike = [at for at, other in enumerate(labels) if other == label]
        names = [texts[at] for at in alike]
        if len(set(names)) > 1:
            start = max(0, _shared(names) - 3)
            end = max(0, _shared([name[start:][::-1] for name in names]) - 3)
            for at, name in zip(alike, names, strict=True):
                middle = name[start : len(name) - end]
                labels[at] = shortened(f"{'…' if start else ''}{middle}{'…' if end else ''}", width)
    if len(set(labels)) < len(set(texts)):
        return [f"{at}. {shortened(text, width - 22)}" for at, text in enumerate(texts, start=1)]
    return labels


def _legal(text: str) -> str:
    """XML has no way to write a control character."""
    return "".join(c if c.isprintable() else " " for c in text)


class Canvas:
    """`bottom` is the lowest point drawn so far."""

    def __init__(self, title: str) -> None:
        self._root = Element("svg", {"xmlns": _NAMESPACE, "role": "img", "font-family": _FONT})
        SubElement(self._root, "title").text = _legal(title)
        SubElement(self._root, "rect", width="100%", height="100%", fill="#fff")
        self.bottom = 2.0
        self.paragraph(title, size=12, colour=INK, bold=True)

    def paragraph(self, text: str, *, size: int = 10, colour: str = MUTED, bold: bool = False) -> None:
        room, lines = (WIDTH - 8) / (1.05 if bold else 1), [""]
        for word in text.split():
            if lines[-1] and text_width(f"{lines[-1]} {word}", size) > room:
                lines.append("")
            lines[-1] = f"{lines[-1]} {word}".lstrip()
        for line in [*lines[:2], " ".join(lines[2:])][: len(lines)]:
            self.bottom += size + 3
            self.text(4, self.bottom, shortened(line, room, size), size=size, colour=colour, bold=bold)

    def text(
        self,
        x: float,
        y: float,
        text: str,
        *,
        anchor: str = "start",
        size: int = 11,
        colour: str = INK,
        bold: bool = False,
        upright: bool = False,
    ) -> None:
        place = {"x": f"{x:.1f}", "y": f"{y:.1f}", "text-anchor": anchor, "font-size": str(size)}
        element = SubElement(self._root, "text", place, fill=colour)
        element.text = _legal(text)
        if bold:
            element.set("font-weight", "bold")
        if upright:
            element.set("transform", f"rotate(-90 {x:.1f} {y:.1f})")

    def path(self, outline: str, style: Style, *, width: float = 1.5, fill: str = "none") -> None:
        if outline:
            element = SubElement(self._root, "path", d=outline, fill=fill, stroke=style.colour)
            element.set("stroke-width", f"{width:g}")
            if style.dash:
                element.set("stroke-dasharray", style.dash)

    def line(self, points: Iterable[tuple[float, float]], style: Style, *, width: float = 1.5) -> None:
        steps = (f"{'L' if at else 'M'}{x:.1f} {y:.1f}" for at, (x, y) in enumerate(points))
        self.path("".join(steps), style, width=width)

    def boxes(self, boxes: Iterable[tuple[float, float, float, float]], colour: str) -> None:
        """Filled rectangles, each as (left, top, right, bottom)."""
        outline = "".join(f"M{a:.1f} {b:.1f}H{c:.1f}V{d:.1f}H{a:.1f}z" for a, b, c, d in boxes)
        self.path(outline, Style(colour), width=0.3, fill=colour)

    def markers(self, points: Iterable[tuple[float, float]], style: Style) -> None:
        outline = "".join(f"M{x:.1f} {y:.1f}{_SHAPES[style.shape or 'circle']}" for x, y in points)
        self.path(outline, Style(style.colour), width=1.3, fill="#fff" if style.hollow else style.colour)

    def legend(self, entries: Sequence[tuple[str, Style]]) -> None:
        x, entries = float(WIDTH), [(label, style) for label, style in entries if label]
        labels = distinct_labels([label for label, _ in entries], WIDTH - 40)
        for shown, (_, style) in zip(labels, entries, strict=True):
            key = 14 if style.shape else 26
            if x + key + text_width(shown) > WIDTH:
                x, self.bottom = 6.0, self.bottom + 16
            if style.shape:
                self.markers([(x + 4, self.bottom - 4)], style)
            else:
                self.line([(x, self.bottom - 4), (x + 22, self.bottom - 4)], style)
            self.text(x + key, self.bottom, shown)
            x += key + text_width(shown) + 12

    def finish(self) -> Chart:
        height = round(self.bottom) + 8
        self._root.attrib |= {"width": str(WIDTH), "height": str(height), "viewBox": f"0 0 {WIDTH} {height}"}
        return Chart(tostring(self._root, encoding="unicode"), WIDTH, height)


def sheet(panels: Sequence[Chart], *, columns: int = 3) -> str:
    """Charts in a grid, as one SVG file."""
    parts, top = [], 0
    for start in range(0, len(panels), columns):
        row = panels[start : start + columns]
        parts += [f'<g transform="translate({at * WIDTH} {top})">{p.svg}</g>' for at, p in enumerate(row)]
        top += max(panel.height for panel in row)
    width = WIDTH * min(columns, len(panels))
    size = f'width="{width}" height="{top}" viewBox="0 0 {width} {top}"'
    paper = '<rect width="100%" height="100%" fill="#fff"/>'
    return f'<svg xmlns="{_NAMESPACE}" {size}>{paper}{"".join(parts)}</svg>\n'
