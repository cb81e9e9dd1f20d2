"""Half-edge collapses that keep a surface within a tolerance of the original.

Collapsing point u into its neighbour v removes the faces on their edge and stretches u's other faces
to v, so every point that is left is one of the original's. A collapse is taken only if

- it changes no topology, turns no face over, and moves borders and seams only along themselves;
- each sample of the original that u's faces held is still near a face, with the right colour and texture;
- each new edge, and the middle of each new face, is near the original.
"""

from typing import NamedTuple

import numpy as np

from rgbd_data.geometry.exact_vectors import Vector, along, cross, dot, inlined, kernel, minus, row
from rgbd_data.geometry.simplification.proximity import Tree, closest, nearest_face, segment_within

MAX_FACES = 96  # a point with more faces stays until its neighbours have thinned them out
_MIN_COSINE = 0.3  # between a face's normals before and after
_UNSEEN_COLOUR = 12.0  # sRGB steps
# Colour error times area, in squared tolerances: about half a pixel of full contrast.
_COLOUR_BUDGET = 2 * 255.0


class Samples(NamedTuple):
    """Places on the original surface. The first are its wedges, in order."""

    points: np.ndarray  # (S, 3)
    colours: np.ndarray  # (S, 3)
    uv: np.ndarray  # (S, 2), scaled so that an error counts like a distance
    chart: np.ndarray  # (S,) equal for samples that no seam parts
    area: np.ndarray  # (S,) the surface that each stands for
    following: np.ndarray  # (S,) the next sample that the same face holds, or -1
    moved_to: np.ndarray  # (S,) scratch: the face that would hold it after the collapse under trial


class State(NamedTuple):
    points: np.ndarray  # (P, 3)
    faces: np.ndarray  # (F, 3)
    wedges: np.ndarray  # (F, 3)
    alive: np.ndarray  # (F,)
    first_sample: np.ndarray  # (F,) or -1
    drift: np.ndarray  # (F,) the sum of the gentle steps that made this face; infinite after any other
    first_corner: np.ndarray  # (P,) or -1
    next_corner: np.ndarray  # (3F,) the next corner at the same point, or -1
    quadrics: np.ndarray  # (P, 9) x'Ax + 2b'x as xx, yy, zz, xy, yz, zx, bx, by, bz; they rank the trials
    due: np.ndarray  # (P,) the sweep in which to try this point again


class Star(NamedTuple):
    """Scratch: the faces around the point under trial."""

    corners: np.ndarray  # (MAX_FACES,)
    wedges: np.ndarray  # (MAX_FACES,) each corner's wedge after the collapse, or -1 where its face goes
    ring: np.ndarray  # (2 * MAX_FACES,) the neighbouring points
    costs: np.ndarray  # (2 * MAX_FACES,)
    shared: np.ndarray  # (P,) how many faces each point shares with the one under trial
    seen: np.ndarray  # (P,) marks, False between uses


@kernel
def link(owners: np.ndarray, first: np.ndarray, following: np.ndarray) -> None:
    """Thread items into one linked list for each owner."""
    for item in range(len(owners)):
        following[item], first[owners[item]] = first[owners[item]], item


@kernel
def sweep(
    state: State, samples: Samples, star: Star, tree: Tree, tolerance: float, tries: int, number: int
) -> int:
    """Try each point that is due in sweep `number`, and return how many went.

    The neighbours of a collapse wait for the next sweep, which spreads the collapses evenly.
    """
    collapsed = 0
    for u in range(len(state.points)):
        if state.due[u] != number or state.first_corner[u] < 0:
            continue
        count = _gather_faces(state, star, u)
        size = _gather_ring(state, star, u, count)
        for _ in range(min(size, tries)):
            best = 0
            for i in range(size):
                best = i if star.costs[i] < star.costs[best] else best
            if star.costs[best] == np.inf:
                break
            star.costs[best], v = np.inf, star.ring[best]
            if _try_collapse(state, samples, star, tree, u, v, count, size, tolerance):
                for i in range(size):
                    state.due[star.ring[i]] = number + 1
                collapsed += 1
                break
        for i in range(size):
            star.shared[star.ring[i]] = 0
    return collapsed


@inlined
def _others(state: State, corner: int) -> tuple[int, int]:
    """The points that follow a corner round its face."""
    return state.faces[corner // 3, (corner + 1) % 3], state.faces[corner // 3, (corner + 2) % 3]


@kernel
def _gather_faces(state: State, star: Star, u: int) -> int:
    """List u's corners, unlinking those of dead faces. Returns 0 if there are too many."""
    count, corner = 0, state.first_corner[u]
    while corner >= 0:
        if state.alive[corner // 3]:
            if count == MAX_FACES:
                return 0
            star.corners[count] = corner
            count += 1
        elif count:
            state.next_corner[star.corners[count - 1]] = state.next_corner[corner]
        else:
            state.first_corner[u] = state.next_corner[corner]
        corner = state.next_corner[corner]
    return count


@kernel
def _gather_ring(state: State, star: Star, u: int, count: int) -> int:
    """List u's neighbours, and the cost of moving to each."""
    size = 0
    for i in range(count):
        for point in _others(state, star.corners[i]):
            if star.shared[point] == 0:
                star.ring[size] = point
                size += 1
            star.shared[point] += 1
    borders = 0
    for i in range(size):
        borders += star.shared[star.ring[i]] != 2
    q, here = state.quadrics, row(state.points, u)
    for i in range(size):
        x, y, z = there = row(state.points, star.ring[i])
        step = minus(there, here)
        cost = q[u, 0] * x * x + q[u, 1] * y * y + q[u, 2] * z * z
        cost += 2 * (
            q[u, 3] * x * y + q[u, 4] * y * z + q[u, 5] * z * x + q[u, 6] * x + q[u, 7] * y + q[u, 8] * z
        )
        cost += 1e-6 * (q[u, 0] + q[u, 1] + q[u, 2]) * dot(step, step)  # on a plane, the shortest edge
        allowed = borders == 0 or (borders == 2 and star.shared[star.ring[i]] != 2)
        star.costs[i] = cost if allowed else np.inf
    return size


@kernel
def _try_collapse(
    state: State,
    samples: Samples,
    star: Star,
    tree: Tree,
    u: int,
    v: int,
    count: int,
    size: int,
    tolerance: float,
) -> bool:
    if not _map_wedges(state, star, v, count):
        return False
    drift = _drift(state, star, u, v, count, tolerance)
    if drift < 0 or not _keeps_topology(state, star, u, v, count, size):
        return False
    if not _samples_fit(state, samples, star, v, count, tolerance):
        return False
    for i in range(size):
        if star.shared[star.ring[i]] != 2:  # a border can move within the plane of its faces
            drift = np.inf
    if drift > tolerance and not _stays_near(state, star, tree, v, count, tolerance):
        return False
    _collapse(state, samples, star, u, v, count, drift)
    return True


@kernel
def _map_wedges(state: State, star: Star, v: int, count: int) -> bool:
    """Each wedge of u becomes the wedge of v that it shares a face with; there must be exactly one."""
    for i in range(count):
        star.wedges[i] = -1
    for i in range(count):
        corner = star.corners[i]
        a, b = _others(state, corner)
        if a == v or b == v:
            old = state.wedges[corner // 3, corner % 3]
            new = state.wedges[corner // 3, (corner + (1 if a == v else 2)) % 3]
            for j in range(count):
                if state.wedges[star.corners[j] // 3, star.corners[j] % 3] == old:
                    if star.wedges[j] >= 0 and star.wedges[j] != new:
                        return False
                    star.wedges[j] = new
    for i in range(count):
        if star.wedges[i] < 0:
            return False
        a, b = _others(state, star.corners[i])
        if a == v or b == v:
            star.wedges[i] = -1
    return True


@kernel
def _drift(state: State, star: Star, u: int, v: int, count: int, tolerance: float) -> float:
    """-1 if a face would turn over. Else how far the new faces can be from the original, if u is gentle."""
    here, there = row(state.points, u), row(state.points, v)
    mean = (0.0, 0.0, 0.0)
    for i in range(count):
        a, b = _others(state, star.corners[i])
        mean = along(mean, cross(minus(row(state.points, a), here), minus(row(state.points, b), here)), 1.0)
    before, step = 0.0, 0.0
    for i in range(count):
        a, b = _others(state, star.corners[i])
        base = minus(row(state.points, b), row(state.points, a))
        old = cross(base, minus(here, row(state.points, a)))
        new = cross(base, minus(there, row(state.points, a)))
        sliver = 1e-6 * tolerance**2 * dot(base, base)  # too thin for its normal to mean anything
        if dot(old, old) <= sliver:
            if star.wedges[i] >= 0 and dot(new, new) > sliver and dot(new, mean) <= 0:
                return -1.0
            step = np.inf
            continue
        if star.wedges[i] >= 0 and (dot(new, new) <= sliver or _cosine(old, new) < _MIN_COSINE):
            return -1.0
        before = max(before, state.drift[star.corners[i] // 3])
        lift = abs(dot(old, minus(there, here))) / np.sqrt(dot(old, old))
        step = max(step, lift if _cosine(old, mean) > 0.9 else np.inf)
    return before + step


@inlined
def _cosine(a: Vector, b: Vector) -> float:
    return dot(a, b) / np.sqrt(dot(a, a) * dot(b, b))


@kernel
def _keeps_topology(state: State, star: Star, u: int, v: int, count: int, size: int) -> bool:
    """The link condition: u and v share only the neighbours, and no face, beyond those on their edge."""
    corner, doubled = state.first_corner[v], False
    while corner >= 0:
        if state.alive[corner // 3]:
            a, b = _others(state, corner)
            star.seen[a], star.seen[b] = star.shared[a] > 0, star.shared[b] > 0
            if star.seen[a] and star.seen[b]:
                for i in range(count):
                    c, d = _others(state, star.corners[i])
                    doubled |= (a == c and b == d) or (a == d and b == c)
        corner = state.next_corner[corner]
    common = 0
    for i in range(size):
        common += star.seen[star.ring[i]]
        star.seen[star.ring[i]] = False
    return common == star.shared[v] and not doubled


@kernel
def _samples_fit(state: State, samples: Samples, star: Star, v: int, count: int, tolerance: float) -> bool:
    """Find a new face for every sample of the star, and check its distance, texture and colour."""
    limit, colour_loss = tolerance * tolerance, 0.0
    for i in range(count):
        sample, last = state.first_sample[star.corners[i] // 3], i
        while sample >= 0:
            best, best_colour, home = np.inf, 0.0, last
            for turn in range(count):
                j = last + turn - (count if last + turn >= count else 0)
                if star.wedges[j] < 0 or samples.chart[star.wedges[j]] != samples.chart[sample]:
                    continue
                error, colour, inside = _sample_error(state, samples, star, v, j, sample)
                if error < best:
                    best, best_colour, home = error, colour, j
                    if inside and error <= limit:
                        break
            colour_loss += samples.area[sample] * max(best_colour - _UNSEEN_COLOUR, 0.0)
            if best > limit or colour_loss > _COLOUR_BUDGET * limit:
                return False
            samples.moved_to[sample], last = star.corners[home] // 3, home
            sample = samples.following[sample]
    return True


@inlined
def _sample_error(
    state: State, samples: Samples, star: Star, v: int, slot: int, sample: int
) -> tuple[float, float, bool]:
    """Against one new face: squared error of place or texture, colour error, and whether it lies over it."""
    corner = star.corners[slot]
    a, b = _others(state, corner)
    points = state.points
    error, s, t = closest(row(samples.points, sample), row(points, v), row(points, a), row(points, b))
    first = star.wedges[slot]
    second, third = state.wedges[corner // 3, (corner + 1) % 3], state.wedges[corner // 3, (corner + 2) % 3]
    uv, rgb, r = samples.uv, samples.colours, 1 - s - t
    slip, colour = 0.0, 0.0
    for k in range(2):
        slip += (r * uv[first, k] + s * uv[second, k] + t * uv[third, k] - uv[sample, k]) ** 2
    for k in range(3):
        colour = max(colour, abs(r * rgb[first, k] + s * rgb[second, k] + t * rgb[third, k] - rgb[sample, k]))
    return max(error, slip), colour, min(r, s, t) > 1e-12


@kernel
def _stays_near(state: State, star: Star, tree: Tree, v: int, count: int, tolerance: float) -> bool:
    there = row(state.points, v)
    for i in range(count):
        if star.wedges[i] < 0:
            continue
        a, b = _others(state, star.corners[i])
        first, second = row(state.points, a), row(state.points, b)
        middle = along(along(there, minus(first, there), 1 / 3), minus(second, there), 1 / 3)
        if nearest_face(tree, middle, tolerance, tolerance) < 0:
            return False
        for point in (a, b):
            if _is_new_edge(state, star, point, i, count) and not segment_within(
                tree, there, row(state.points, point), tolerance
            ):
                return False
    return True


@inlined
def _is_new_edge(state: State, star: Star, point: int, slot: int, count: int) -> bool:
    """Whether the edge from v to `point` neither exists already nor belongs to an earlier slot."""
    for j in range(count):
        a, b = _others(state, star.corners[j])
        if (a == point or b == point) and (j < slot or star.wedges[j] < 0):
            return False
    return True


@kernel
def _collapse(state: State, samples: Samples, star: Star, u: int, v: int, count: int, drift: float) -> None:
    waiting = -1
    for i in range(count):
        corner = star.corners[i]
        face = corner // 3
        sample, state.first_sample[face] = state.first_sample[face], -1
        while sample >= 0:
            samples.following[sample], waiting, sample = waiting, sample, samples.following[sample]
        if star.wedges[i] < 0:
            state.alive[face] = False
            continue
        state.faces[face, corner % 3], state.wedges[face, corner % 3] = v, star.wedges[i]
        state.next_corner[corner], state.first_corner[v] = state.first_corner[v], corner
        state.drift[face] = drift
    while waiting >= 0:
        sample, waiting = waiting, samples.following[waiting]
        face = samples.moved_to[sample]
        samples.following[sample], state.first_sample[face] = state.first_sample[face], sample
    state.first_corner[u] = -1
    for k in range(9):
        state.quadrics[v, k] += state.quadrics[u, k]
