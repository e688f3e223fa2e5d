"""Draws the records of `estimator.pictures` as SVG, which needs no plotting library."""

from dunsup.workflow.drawing.plots import svg_element, svg_file

__all__ = ["svg_element", "svg_file"]
