import base64
import io
import re
from xml.etree import ElementTree

import numpy as np
import pytest

from dunsup.estimator.pictures import Axis, Bars, Line, Plot, Points, Shading, Tags, Threshold
from dunsup.workflow.drawing import svg_element, svg_file
from dunsup.workflow.drawing.colours import image_address
from dunsup.workflow.drawing.scales import Scale


@pytest.mark.parametrize(
    ("axis", "values", "ticks"),
    [
        (Axis(), [0.1, 0.5], "0.1 0.2 0.3 0.4 0.5"),
        (Axis(), [2, 4], "2 3 4"),
        (Axis(from_zero=True), [2e6, 4e6], "0 1M 2M 3M 4M"),
        (Axis(percent=True), [0, 1], "0 20% 40% 60% 80% 100%"),
        (Axis(log=True), [0, 1, 30], "1 2 5 10 20"),
        (Axis(names=["a", "b"]), [0, 1], "a b"),
    ],
)
def test_ticks_are_round(axis, values, ticks):
    is_whole = all(isinstance(value, int) for value in values) and not axis.percent
    scale = Scale.of(axis, np.array(values, float), 6, is_whole=is_whole, snug=False)
    assert list(scale.ticks.values()) == ticks.split()


@pytest.mark.parametrize("values", [[], [np.nan, np.inf], [0, 0], [1e300, 1e300], [1e-300, 2e-300]])
@pytest.mark.parametrize("log", [False, True])
def test_any_values_give_a_finite_drawing(values, log):
    layers = [kind(range(len(values)), values) for kind in (Line, Points, Bars)]
    drawn = svg_element(Plot("", Axis(), Axis(log=log), [*layers, Threshold("", y=np.nan)]))
    assert not re.search(r"nan|inf", drawn)


def test_a_gap_breaks_a_line_and_text_stays_text():
    text = '</text><script>"&\x00'
    layers = [Line([0, 1, np.nan, 2, 3], [0, 1, 0, 0, 1], text), Tags([0], [0], [text])]
    layers += [Threshold(text, x=1), Shading(np.eye(2), (0, 3), (0, 1))]
    tree = ElementTree.fromstring(svg_file([Plot(text, Axis(text), Axis(text), layers)]))
    assert list(tree.itertext()).count(text.replace("\x00", r"\x00")) == 6
    (line,) = (part.get("d") for part in tree.iter() if part.get("fill") == "none")
    assert re.sub(r"[^ML]", "", line) == "MLML"


def test_an_image_is_a_png_that_is_white_at_zero():
    image = pytest.importorskip("PIL.Image")
    png = base64.b64decode(image_address(np.array([[0, 2, -2], [np.nan, 1, 0]])).split(",")[1])
    pixels = np.asarray(image.open(io.BytesIO(png))).astype(int)
    assert pixels.shape == (2, 3, 3)
    assert pixels[:, 0].min() == 255
    assert pixels[0, 1].argmax() == 2 and pixels[0, 2].argmax() == 0
