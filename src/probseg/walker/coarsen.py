"""Merging the nodes of a graph into aggregates that never straddle a weak link.

Smoothing evens out two merged parts at a rate given by their grip, `weight * (1 / mass + 1 / other mass)`, where a
part's mass is the sum of its nodes' diagonal entries (Napov and Notay's quality measure, inverted). Two heavy regions
joined by a weak edge have no grip and stay apart, while a light node or a small island may join anything.
"""

import numpy as np

from probseg.compiled import kernel
from probseg.walker.graph import Graph

UNSET = 2**32 - 1
DROPPED = 2**32 - 2

GRIP = 0.25
"""The least grip of a merge, on a graph with four edges per node; with more, each edge holds less of the mass."""
STRONG = 0.9
"""A pair's edge must be this share of the strongest edge of one of the two."""
GROUNDED = 2 / 3
"""A part with this share of its mass as ground is settled by smoothing alone, and is left out of the coarse graph."""
SHRINK = 3
"""Each level aims for a third of the nodes of the last, so that visiting it twice keeps the work linear."""
ROUNDS = 8
"""Further rounds of merging towards that, each asking for less grip. One is nearly always enough."""


@kernel
def _strongest(
    starts: np.ndarray, ends: np.ndarray, weights: np.ndarray, strongest: np.ndarray, friends: np.ndarray
) -> None:
    """Each node's largest weight, and the neighbour that it leads to."""
    for i in range(len(strongest)):
        top, friend = strongest[i], friends[i]
        for edge in range(starts[i], starts[i + 1]):
            j, weight = ends[edge], weights[edge]
            friend = j if weight > top else friend
            top = max(top, weight)
            friends[j] = np.uint32(i) if weight > strongest[j] else friends[j]
            strongest[j] = max(strongest[j], weight)
        strongest[i], friends[i] = top, friend


@kernel
def _pair(
    starts: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
    mass: np.ndarray,
    strongest: np.ndarray,
    friends: np.ndarray,
    least: float,
    parents: np.ndarray,
    masses: np.ndarray,
) -> int:
    """Give each unset node a parent: shared with a free neighbour, its friend's, or its own. Returns their number."""
    count = 0
    for i in range(len(mass)):
        if parents[i] != UNSET:
            continue
        best, partner, own = 0.0, np.uint32(i), 1 / mass[i]
        for edge in range(starts[i], starts[i + 1]):
            j, weight = ends[edge], weights[edge]
            grip = weight * (own + 1 / mass[j])
            # A near tie goes to the earlier edge, which keeps aggregates regular where the image is flat.
            better = (parents[j] == UNSET) & (weight >= STRONG * min(strongest[i], strongest[j])) & (grip > 1.1 * best)
            best = grip if better else best
            partner = j if better else partner
        host = parents[friends[i]]
        joining = strongest[i] * (own + 1 / masses[host]) if host < DROPPED else 0.0
        if joining >= least and (joining > 2 * best or best < least):
            parents[i] = host
            masses[host] += mass[i]
            continue
        parents[i], masses[count] = count, mass[i]
        if best >= least:
            parents[partner] = count
            masses[count] += mass[partner]
        count += 1
    return count


@kernel
def _count(starts: np.ndarray, ends: np.ndarray, parents: np.ndarray, counts: np.ndarray) -> None:
    """How many edges between aggregates each one has as the lower end."""
    for i in range(len(parents)):
        a = parents[i]
        for edge in range(starts[i], starts[i + 1]):
            b = parents[ends[edge]]
            counts[min(a, b)] += a != b


@kernel
def _gather(
    starts: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
    ground: np.ndarray,
    parents: np.ndarray,
    slots: np.ndarray,
    new_ends: np.ndarray,
    new_weights: np.ndarray,
    new_ground: np.ndarray,
) -> None:
    """Sort those edges by lower end. `slots` holds where each aggregate's run stops, and is left at its start."""
    spare = np.uint32(len(new_ends) - 1)  # edges inside an aggregate land here, which is quicker than a branch
    for i in range(len(parents)):
        a = parents[i]
        new_ground[a] += ground[i]
        for edge in range(starts[i], starts[i + 1]):
            b = parents[ends[edge]]
            low = min(a, b)
            slots[low] -= a != b
            slot = slots[low] if a != b else spare
            new_ends[slot], new_weights[slot] = max(a, b), weights[edge]


@kernel
def _merge(starts: np.ndarray, ends: np.ndarray, weights: np.ndarray, ground: np.ndarray, sums: np.ndarray) -> int:
    """Add up parallel edges in place, and turn edges to the node past the last into ground. Returns the edge count."""
    size = len(starts) - 1
    kept = np.uint64(0)
    for i in range(size):
        first, last = starts[i], starts[i + 1]
        starts[i] = kept
        for edge in range(first, last):
            sums[ends[edge]] += weights[edge]
        ground[i] += sums[size]
        sums[size] = 0
        for edge in range(first, last):
            j = ends[edge]
            total = sums[j]
            ends[kept], weights[kept], sums[j] = j, total, 0
            kept += np.uint64(total > 0)
    starts[size] = kept
    return int(kept)


def contract(graph: Graph, parents: np.ndarray, count: int) -> Graph:
    """The graph of the aggregates. Nodes whose parent is `count` are held at zero, so edges to them become ground."""
    starts = np.zeros(count + 1, np.uint32)
    _count(graph.starts, graph.ends, parents, starts)
    np.cumsum(starts, out=starts)
    ends, weights = np.empty(int(starts[-1]) + 1, np.uint32), np.empty(int(starts[-1]) + 1, np.float32)
    ground = np.zeros(count + 1, np.float32)
    _gather(*graph, parents, starts, ends, weights, ground)
    kept = _merge(starts, ends, weights, ground, np.zeros(count + 1, np.float32))
    ends.resize(kept, refcheck=False)
    weights.resize(kept, refcheck=False)
    return Graph(starts, ends, weights, ground[:count])


def _match(graph: Graph, mass: np.ndarray, least: float) -> tuple[np.ndarray, np.ndarray]:
    """One round of merging: each node's parent, and each parent's mass."""
    strongest, friends = np.zeros_like(mass), np.zeros(graph.size, np.uint32)
    _strongest(*graph.edges, strongest, friends)
    parents = np.uint32(UNSET) - (graph.ground >= GROUNDED * mass)
    masses = np.empty_like(mass)
    count = _pair(*graph.edges, mass, strongest, friends, least, parents, masses)
    return np.minimum(parents, count, out=parents), masses[:count]


def coarsen(graph: Graph, diagonal: np.ndarray) -> tuple[np.ndarray, Graph]:
    """Each node's aggregate, and the graph of the aggregates. A node that is left out gets the index past the last."""
    size, least = graph.size, GRIP * (4 * graph.size / max(len(graph.ends), graph.size)) ** 0.75
    parents, mass = _match(graph, diagonal.astype(np.float32), least)
    graph = contract(graph, parents, len(mass))
    for _ in range(ROUNDS):
        if graph.size * SHRINK <= size:
            break
        step, merged = _match(graph, mass, least)
        parents = np.append(step, np.uint32(len(merged)))[parents]
        graph = contract(graph, step, len(merged))
        mass, least = merged, least / 1.5
    return parents, graph
