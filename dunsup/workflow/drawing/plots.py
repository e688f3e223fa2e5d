"""A plot as SVG. It is built as a tree of elements, so users' text stays text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from dunsup.estimator.pictures import (
    Axis,
    Bars,
    Layer,
    Line,
    Plot,
    Points,
    Shading,
    Tags,
    Threshold,
)
from dunsup.numerics.arrays import Vector
from dunsup.wording import printable
from dunsup.workflow.drawing.colours import GRID, INK, MUTED, colour_of, image_address
from dunsup.workflow.drawing.scales import Scale

_SIZE, _WIDE_SIZE = (520, 330), (1040, 520)
_FONT = {"font-family": "system-ui, -apple-system, 'Segoe UI', sans-serif", "font-size": "12"}
# The pixels of an average character, and of a line of text.
_CHARACTER, _LINE = 6.8, 20
_HALO = {"stroke": "white", "stroke-width": 3.5, "paint-order": "stroke"}
_DASHES = "5 4"


def svg_element(plot: Plot) -> str:
    """The plot without its title and caption, to stand in a page at any width."""
    return tostring(_drawn(plot), encoding="unicode")


def svg_file(plots: Sequence[Plot]) -> str:
    """The text of an SVG file with these plots under their titles, two abreast."""
    n_abreast = 1 if any(plot.wide for plot in plots) else min(2, len(plots))
    inner = _WIDE_SIZE if any(plot.wide for plot in plots) else _SIZE
    width, height = inner[0] + 2 * _LINE, inner[1] + 3 * _LINE
    page = _canvas(n_abreast * width, -(-len(plots) // n_abreast) * height)
    page.set("xmlns", "http://www.w3.org/2000/svg")
    _add(page, "rect", width="100%", height="100%", fill="white")
    for index, plot in enumerate(plots):
        row, column = divmod(index, n_abreast)
        x, y = column * width + _LINE, row * height + 2 * _LINE
        _add(page, "text", plot.title, x=x, y=y - 10, fill=INK, font_size=15, font_weight=600)
        _add(page, "g", transform=f"translate({x} {y})").append(_drawn(plot))
    return tostring(page, encoding="unicode")


def _drawn(plot: Plot) -> Element:
    width, height = _WIDE_SIZE if plot.wide else _SIZE
    svg = _canvas(width, height)
    svg.attrib |= {"role": "img", "aria-label": printable(plot.title)}
    x, y = _scale(plot, "x", width // 60), _scale(plot, "y", height // 45)
    series = [layer for layer in plot.layers if isinstance(layer, Line | Bars)]
    colours = {id(layer): colour_of(index) for index, layer in enumerate(series)}
    left = _LINE * bool(plot.y.label) + 10 + _CHARACTER * max(map(len, y.ticks.values()), default=0)
    top = _legend(svg, [(s, colours[id(s)]) for s in series if s.name], left, width)
    x = x._replace(start=left, stop=width - 14)
    y = y._replace(start=height - 2 - 2 * _LINE * bool(x.ticks or plot.x.label), stop=top)
    _frame(svg, plot.x, x, plot.y, y)
    for layer in plot.layers:
        _layer(svg, layer, x, y, colours.get(id(layer), INK))
    return svg


def _scale(plot: Plot, direction: str, n_ticks: int) -> Scale:
    axis: Axis = getattr(plot, direction)
    given = [getattr(layer, direction) for layer in plot.layers]
    values = np.concatenate([[], *(np.asarray(part, np.float64).ravel() for part in given)])
    is_whole = not axis.percent and np.array_equal(values, values.round(), equal_nan=True)
    for bars in (layer for layer in plot.layers if isinstance(layer, Bars)):
        middles, half = np.asarray(bars.x), _spacing(bars) / 2
        values = np.append(values, [middles - half, middles + half] if direction == "x" else [])
        axis = axis._replace(from_zero=axis.from_zero or direction == "y")
    snug = any(isinstance(layer, Shading) for layer in plot.layers)
    return Scale.of(axis, values, n_ticks, is_whole=is_whole, snug=snug)


def _legend(svg: Element, named: list[tuple[Line | Bars, str]], left: float, width: int) -> float:
    """Draw it above the plot, and return where the plot starts."""
    x, y = left, 10.0
    for layer, colour in named:
        length = 40 + _CHARACTER * len(layer.name)
        if x > left and x + length > width:
            x, y = left, y + _LINE
        stroke = _stroke(layer, colour) if isinstance(layer, Line) else {"stroke-width": 9}
        _add(svg, "path", d=f"M{x:.1f} {y}h18", **{"stroke": colour, **stroke})
        _add(svg, "text", layer.name, x=x + 24, y=y + 4, fill=INK)
        x += length
    return y + _LINE * bool(named)


def _frame(svg: Element, across: Axis, x: Scale, up: Axis, y: Scale) -> None:
    for value, text in y.ticks.items():
        (place,) = y.places(value)
        _add(svg, "path", d=f"M{x.start:.1f} {place:.1f}H{x.stop}", stroke=GRID)
        _add(svg, "text", text, x=x.start - 7, y=place + 4, text_anchor="end")
    for value, text in x.ticks.items():
        (place,) = x.places(value)
        _add(svg, "path", d=f"M{place:.1f} {y.start}v4", stroke=MUTED)
        _add(svg, "text", text, x=place, y=y.start + 17, text_anchor="middle")
    if x.ticks:
        _add(svg, "path", d=f"M{x.start:.1f} {y.start}H{x.stop}", stroke=MUTED)
    middle = (x.start + x.stop) / 2
    _add(svg, "text", across.label, x=middle, y=y.start + 36, text_anchor="middle")
    turned = f"translate(12 {(y.start + y.stop) / 2}) rotate(-90)"
    _add(svg, "text", up.label, transform=turned, text_anchor="middle")


def _layer(svg: Element, layer: Layer, x: Scale, y: Scale, colour: str) -> None:
    xs, ys = x.places(np.asarray(layer.x, float)), y.places(np.asarray(layer.y, float))
    shown = np.isfinite(xs + ys)
    match layer:
        case Line():
            moves = np.where(np.append(False, shown[:-1]), "L", "M")
            steps = zip(moves[shown], xs[shown], ys[shown], strict=True)
            path = "".join(f"{move}{a:.1f} {b:.1f}" for move, a, b in steps)
            _add(svg, "path", d=path, fill="none", **_stroke(layer, colour))
            if layer.dots:
                _dots(svg, xs[shown], ys[shown], colour, 7)
        case Points():
            labels = np.zeros(len(xs), int) if layer.labels is None else np.asarray(layer.labels)
            for label in np.unique(labels):
                chosen = shown & (labels == label)
                dots = _dots(svg, xs[chosen], ys[chosen], colour_of(label), layer.size)
                dots.set("stroke-opacity", "0.75")
        case Bars():
            width = 0.8 * _spacing(layer) * (x.stop - x.start) / (x.high - x.low)
            floor = y.start if y.log else y.places(0)[0]
            bars = zip(xs[shown], ys[shown], strict=True)
            path = "".join(f"M{a:.1f} {floor:.1f}V{b:.1f}" for a, b in bars)
            _add(svg, "path", d=path, stroke=colour, stroke_width=width)
        case Shading():
            address = image_address(np.asarray(layer.values, np.float64)[::-1])
            box = {"x": xs[0], "y": ys[1], "width": xs[1] - xs[0], "height": ys[0] - ys[1]}
            _add(svg, "image", href=address, preserveAspectRatio="none", **box)
        case Tags():
            for index in np.flatnonzero(shown).tolist():
                _tag(svg, layer.texts[index], xs[index], ys[index])
        case Threshold():
            _threshold(svg, layer.text, xs[0], ys[0], x, y)


def _tag(svg: Element, text: str, x: float, y: float) -> None:
    width = max(_LINE, 8 * len(text) + 10)
    box = {"x": x - width / 2, "y": y - _LINE / 2, "width": width, "height": _LINE, "rx": _LINE / 2}
    _add(svg, "rect", **box, fill="white", fill_opacity=0.9, stroke=MUTED)
    _add(svg, "text", text, x=x, y=y + 4.5, fill=INK, font_weight=700, text_anchor="middle")


def _threshold(svg: Element, text: str, across: float, up: float, x: Scale, y: Scale) -> None:
    if np.isfinite(across):
        path, is_left = f"M{across:.1f} {y.start}V{y.stop}", across < (x.start + x.stop) / 2
        place = {"x": across + (6 if is_left else -6), "y": y.stop + 10}
    elif np.isfinite(up):
        path, is_left = f"M{x.start:.1f} {up:.1f}H{x.stop}", True
        place = {"x": x.start + 6, "y": up - 6}
    else:
        return
    _add(svg, "path", d=path, stroke=INK, stroke_dasharray=_DASHES)
    _add(svg, "text", text, **place, fill=INK, text_anchor="start" if is_left else "end", **_HALO)


def _stroke(line: Line, colour: str) -> dict[str, Any]:
    if line.dashed:
        return {"stroke": MUTED, "stroke-width": 1.5, "stroke-dasharray": _DASHES}
    return {"stroke": colour, "stroke-width": 2, "stroke-linejoin": "round"}


def _dots(svg: Element, xs: Vector, ys: Vector, colour: str, size: float) -> Element:
    """Strokes of no length with round ends, which take a quarter of the bytes of circles."""
    path = "".join(f"M{x:.1f} {y:.1f}h0" for x, y in zip(xs, ys, strict=True))
    return _add(svg, "path", d=path, stroke=colour, stroke_width=size, stroke_linecap="round")


def _spacing(bars: Bars) -> float:
    places = np.asarray(bars.x, np.float64)
    return float(abs(places[1] - places[0])) if len(places) > 1 else 1.0


def _canvas(width: int, height: int) -> Element:
    size = {"width": str(width), "height": str(height), "viewBox": f"0 0 {width} {height}"}
    return Element("svg", {**size, "fill": MUTED, **_FONT})


def _add(parent: Element, tag: str, text: str = "", /, **attributes: Any) -> Element:
    written = {
        name.replace("_", "-"): f"{value:.1f}" if isinstance(value, float) else str(value)
        for name, value in attributes.items()
    }
    element = SubElement(parent, tag, written)
    element.text = printable(text)
    return element
