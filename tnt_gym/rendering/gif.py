"""Frames as an animated GIF."""

from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.spatial import KDTree

_COLOURS = 240
_LAST_FRAME_MILLISECONDS = 1500


def write_gif(file: BinaryIO, frames: Sequence[NDArray[np.uint8]], milliseconds: int) -> None:
    """Write a looping GIF. All frames share one palette, so that only the pixels that change are stored."""
    sample = np.vstack([frame[::2, ::2] for frame in frames[:: 1 + len(frames) // 8]])
    colours, counts = np.unique(_packed(sample), return_counts=True)
    channels = _unpacked(colours)
    # The commonest colours stay exact, and the rest of the palette is spread evenly over all that occur.
    common = channels[np.argsort(-counts)[: _COLOURS // 6]]
    spread = Image.fromarray(channels[None]).quantize(_COLOURS - len(common), Image.Quantize.MAXCOVERAGE).getpalette()
    palette = np.vstack((common, np.reshape(spread or [], (-1, 3)))).astype(np.uint8)
    images = list(_in_palette(frames, palette))
    durations = [milliseconds] * (len(images) - 1) + [_LAST_FRAME_MILLISECONDS]
    images[0].save(file, "GIF", save_all=True, append_images=images[1:], duration=durations, loop=0)


def _in_palette(frames: Sequence[NDArray[np.uint8]], palette: NDArray[np.uint8]) -> Iterator[Image.Image]:
    """Give each pixel its nearest colour. Pillow's own lookup is coarse, and would turn white to grey."""
    tree, unknown = KDTree(palette), 255
    nearest = np.full(1 << 24, unknown, np.uint8)
    for frame in frames:
        colours = _packed(frame)
        new = np.unique(colours[nearest[colours] == unknown])
        nearest[new] = tree.query(_unpacked(new))[1]
        image = Image.fromarray(nearest[colours])
        image.putpalette(palette.tobytes())
        yield image


def _packed(frame: NDArray[np.uint8]) -> NDArray[np.int32]:
    return frame[..., 0].astype(np.int32) << 16 | frame[..., 1].astype(np.int32) << 8 | frame[..., 2]


def _unpacked(colours: NDArray[np.int32]) -> NDArray[np.uint8]:
    return (colours[:, None] >> np.array([16, 8, 0])).astype(np.uint8)
