"""From voxels to a graph of half their number, and back.

Voxels are coloured like a checkerboard. All neighbours of an odd voxel are even, so the odd ones are eliminated
exactly, and the solver sees only the even ones that are free. Everything here adds and multiplies positive numbers,
so single precision loses nothing to the range of the weights.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from probseg.compiled import kernel
from probseg.walker.graph import Graph


@dataclass(frozen=True)
class Layout:
    """A box of voxels in one flat array, where a step along any axis changes the parity of the index.

    Every axis but the first is padded to an odd length, and the first gets an empty layer at both ends, so that each
    voxel's neighbours have valid indices.
    """

    shape: tuple[int, ...]

    @cached_property
    def padded(self) -> tuple[int, ...]:
        return (self.shape[0] + 2, *(length | 1 for length in self.shape[1:]))

    @cached_property
    def strides(self) -> tuple[int, ...]:
        return tuple(math.prod(self.padded[axis + 1 :]) for axis in range(len(self.shape)))

    @cached_property
    def ways(self) -> tuple[np.ndarray, np.ndarray]:
        """The steps to a voxel's neighbours; and how far beyond it each one's weight lies, in a flat row per axis."""
        strides = np.array(self.strides, np.int64)
        steps = np.concatenate([strides, -strides])
        return steps, np.tile(np.arange(len(strides)) * self.size, 2) + np.minimum(steps, 0)

    @property
    def size(self) -> int:
        return math.prod(self.padded)

    def box(self, flat: np.ndarray) -> np.ndarray:
        """The view of a flat array that has the box's shape."""
        return flat.reshape(self.padded)[(slice(1, -1), *map(slice, self.shape[1:]))]

    def flat(self, values: np.ndarray | float, dtype: type = np.float32) -> np.ndarray:
        """`values` laid out flat, with zeros in the padding."""
        flat: np.ndarray = np.zeros(self.size, dtype)
        self.box(flat)[...] = values
        return flat


@kernel
def _add_products(out: np.ndarray, weights: np.ndarray, values: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] += weights[i] * values[i]


@kernel
def _condense(
    weights: np.ndarray,
    share: np.ndarray,
    steps: np.ndarray,
    places: np.ndarray,
    free: np.ndarray,
    source: np.ndarray,
    out: np.ndarray,
) -> None:
    """Each node's own source, plus what its odd neighbours pass on of theirs."""
    node = 0
    for voxel in range(0, len(free), 2):
        if free[voxel]:
            total = source[voxel]
            for way in range(len(steps)):
                odd = np.uint64(voxel + steps[way])
                total += weights[np.uint64(voxel + places[way])] * (source[odd] * share[odd])
            out[node] = total
            node += 1


@kernel
def _eliminate(
    weights: np.ndarray,
    share: np.ndarray,
    steps: np.ndarray,
    places: np.ndarray,
    pairs: np.ndarray,
    nodes: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    joined: np.ndarray,
) -> None:
    """Join each node to those a pair of `steps` away."""
    near = np.empty(len(steps), np.float32)
    count, node = np.uint64(0), 0
    for half in range(len(nodes)):
        if nodes[half] < 0:
            continue
        voxel = 2 * half
        for way in range(len(steps)):
            near[way] = weights[np.uint64(voxel + places[way])] * share[np.uint64(voxel + steps[way])]
        for pair in range(len(pairs)):
            a, b = pairs[pair, 0], pairs[pair, 1]
            weight = near[a] * weights[np.uint64(voxel + steps[a] + places[b])]
            if a != b:
                weight += near[b] * weights[np.uint64(voxel + steps[b] + places[a])]
            other = nodes[np.uint64(voxel + steps[a] + steps[b]) >> np.uint64(1)] if weight > 0 else -1
            if other >= 0:
                ends[count], joined[count] = other, weight
                count += np.uint64(1)
        node += 1
        starts[node] = count


@dataclass(frozen=True, eq=False)
class Lattice:
    """Flat arrays in `layout`: the `weights` to the next voxel along each axis, and which voxels are `free`.

    `share` is the inverse diagonal of each free odd voxel, and 0 elsewhere. A *source* below is a flat array of each
    free voxel's weight to one class's seeds and prior: a right-hand side before the odd voxels are eliminated.
    """

    layout: Layout
    weights: np.ndarray
    free: np.ndarray
    share: np.ndarray

    @classmethod
    def build(cls, layout: Layout, weights: np.ndarray, free: np.ndarray, pull: np.ndarray | float) -> "Lattice":
        """`free` and `pull`, the prior's weight over all classes, have the box's shape."""
        lattice = cls(layout, weights, layout.flat(free, bool), np.zeros(layout.size, np.float32))
        diagonal = lattice.source(1.0, pull)
        np.divide(1, diagonal[1::2], out=lattice.share[1::2], where=lattice.free[1::2])
        return lattice

    def _add_neighbours(self, out: np.ndarray, values: np.ndarray) -> np.ndarray:
        for along, stride in zip(self.weights, self.layout.strides, strict=True):
            _add_products(out[:-stride], along, values[stride:])
            _add_products(out[stride:], along, values)
        return out

    def source(self, seeds: np.ndarray | float, pull: np.ndarray | float) -> np.ndarray:
        """The source for a mask of seeds and the prior's pull, both in the box's shape."""
        return self._add_neighbours(self.layout.flat(pull), self.layout.flat(seeds))

    def on_nodes(self, flat: np.ndarray) -> np.ndarray:
        """The values at the graph's nodes."""
        return flat[::2][self.free[::2]]

    def condense(self, source: np.ndarray) -> np.ndarray:
        """A source on the graph's nodes, with what the odd voxels pass on."""
        out = np.empty(np.count_nonzero(self.free[::2]), np.float32)
        _condense(self.weights.ravel(), self.share, *self.layout.ways, self.free, source, out)
        return out

    def expand(self, solution: np.ndarray, source: np.ndarray) -> np.ndarray:
        """The solution at every free voxel and 0 elsewhere, in the box's shape. `source` is overwritten."""
        even = np.zeros(source.shape, source.dtype)
        even[::2][self.free[::2]] = solution
        self._add_neighbours(source, even)
        _add_products(even, self.share, source)
        return self.layout.box(even)

    def graph(self, ground: np.ndarray) -> Graph:
        """The free even voxels, given the condensed source of all classes together."""
        steps, places = self.layout.ways
        reach = {(a, b): steps[a] + steps[b] for a, b in combinations_with_replacement(range(len(steps)), 2)}
        pairs = np.array(sorted((pair for pair in reach if reach[pair] > 0), key=reach.__getitem__), np.uint32)
        nodes = np.full(len(self.free[::2]), -1, np.int32)
        nodes[self.free[::2]] = np.arange(len(ground), dtype=np.int32)
        starts, most = np.zeros(len(ground) + 1, np.uint32), len(ground) * len(pairs)
        ends, joined = np.empty(most, np.uint32), np.empty(most, np.float32)
        _eliminate(self.weights.ravel(), self.share, steps, places, pairs, nodes, starts, ends, joined)
        return Graph(starts, ends[: starts[-1]], joined[: starts[-1]], ground)
