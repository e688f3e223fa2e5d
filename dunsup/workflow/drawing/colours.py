"""The colours of all pictures."""

import base64
import struct
import zlib

import numpy as np

from dunsup.numerics.arrays import Array

INK, MUTED, GRID, NOISE = "#1f2933", "#616e7c", "#e4e7eb", "#b0b7bf"
# Neighbours in this list differ in lightness as well as in hue.
_SERIES = (
    *("#2f6fba", "#ee8a2b", "#2a9d74", "#d1495b", "#8a63c7", "#d4b021", "#3bb8d0", "#8c5a3c"),
    *("#e685b9", "#7fa832", "#1d3f72", "#f0a98a", "#15604f", "#8f2140", "#b7a3e6", "#7d7420"),
    *("#8fc1ee", "#b8560f", "#8ad3a8", "#a43fa0"),
)
_BELOW, _ABOVE = np.array([209, 73, 91]), np.array([23, 70, 130])


def colour_of(label: int) -> str:
    """The colour of a cluster, a topic or a line."""
    return NOISE if label < 0 else _SERIES[label % len(_SERIES)]


def image_address(values: Array) -> str:
    """A grid as the data address of a PNG: white at 0, bluer above and redder below."""
    values = np.nan_to_num(values, posinf=0, neginf=0)[..., None]
    strength = abs(values) / (abs(values).max() or 1)
    pixels = np.rint(255 + strength * (np.where(values < 0, _BELOW, _ABOVE) - 255))
    height, width, _ = pixels.shape
    lines = np.pad(pixels.astype(np.uint8).reshape(height, -1), [(0, 0), (1, 0)])  # Unfiltered.
    chunks = [
        b"IHDR" + struct.pack(">II5B", width, height, 8, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(lines.tobytes()),
        b"IEND",
    ]
    png = b"\x89PNG\r\n\x1a\n" + b"".join(
        (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) for chunk in chunks
    )
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"
