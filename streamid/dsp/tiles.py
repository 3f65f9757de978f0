"""Moving frames in and out of tiles, and the one matrix product that every stage uses on them."""

import numpy as np
from numpy.typing import NDArray

from streamid.dsp.lanes import WIDTH, Floats, Ints, Lanes, aligned, broadcast, fma, load, store, transpose
from streamid.jit import inlined

PANEL = 8  # matrix rows multiplied at once, each in a register
_TILE_ROWS = np.arange(WIDTH) * WIDTH


def pack(matrix: NDArray[np.floating], offsets: NDArray[np.floating] | float = 0.0) -> Floats:
    """Lay out the map x -> matrix @ x + offsets for `multiply`, as [panel, 1 + columns, PANEL]."""
    rows, columns = matrix.shape
    whole = np.zeros((-(-rows // PANEL) * PANEL, 1 + columns), np.float32)
    whole[:rows, 0], whole[:rows, 1:] = offsets, matrix
    panels = aligned(len(whole) // PANEL, 1 + columns, PANEL)
    panels[:] = whole.reshape(-1, PANEL, 1 + columns).transpose(0, 2, 1)
    return panels


@inlined
def multiply(panels: Floats, first: int, count: int, tile: Floats, out: Floats) -> None:
    """Apply `count` panels, from `first` on, to a tile. Each gives PANEL rows of `out`."""
    columns = panels.shape[1] - 1
    for panel in range(count):
        at = (first + panel) * (1 + columns) * PANEL
        sum0, sum1 = broadcast(panels, at), broadcast(panels, at + 1)
        sum2, sum3 = broadcast(panels, at + 2), broadcast(panels, at + 3)
        sum4, sum5 = broadcast(panels, at + 4), broadcast(panels, at + 5)
        sum6, sum7 = broadcast(panels, at + 6), broadcast(panels, at + 7)
        for column in range(columns):
            at += PANEL
            x = load(tile, column * WIDTH)
            sum0, sum1 = fma(x, broadcast(panels, at), sum0), fma(x, broadcast(panels, at + 1), sum1)
            sum2, sum3 = fma(x, broadcast(panels, at + 2), sum2), fma(x, broadcast(panels, at + 3), sum3)
            sum4, sum5 = fma(x, broadcast(panels, at + 4), sum4), fma(x, broadcast(panels, at + 5), sum5)
            sum6, sum7 = fma(x, broadcast(panels, at + 6), sum6), fma(x, broadcast(panels, at + 7), sum7)
        store_panel(out, panel * PANEL * WIDTH, (sum0, sum1, sum2, sum3, sum4, sum5, sum6, sum7))


@inlined
def store_panel(out: Floats, to: int, sums: tuple[Lanes, ...]) -> None:
    for row in range(PANEL):
        store(out, to + row * WIDTH, sums[row])


@inlined
def pick(chosen: Ints, first: int, stride: int, starts: Ints) -> None:
    """Where each of the next WIDTH chosen rows starts. Spare lanes repeat the last, which does no harm."""
    for lane in range(WIDTH):
        starts[lane] = chosen[min(first + lane, len(chosen) - 1)] * stride


@inlined
def gather(source: Floats, starts: Ints, length: int, tile: Floats) -> None:
    """Fill a tile with the runs of `length` values, rounded up to WIDTH, that begin at `starts`."""
    for element in range(0, length, WIDTH):
        transpose(source, starts, element, tile, _TILE_ROWS, element * WIDTH)


@inlined
def scatter(tile: Floats, length: int, target: Floats, starts: Ints) -> None:
    """The reverse of `gather`."""
    for element in range(0, length, WIDTH):
        transpose(tile, _TILE_ROWS, element * WIDTH, target, starts, element)
