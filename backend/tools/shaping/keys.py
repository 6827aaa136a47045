"""Choose where a split's keys go. Lengths are in voxels.

A *site* is a point of the knife's surface within the solid, and a *joint* is all the sites between the same two pieces.
The pegs of a joint are parallel, or the pieces could not be pushed together.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import warp as wp

from ....kernels.core.arrays import read_back_all, upload
from ....kernels.distance.points import probe
from ....kernels.mesh.measures import normalized
from ....kernels.shaping.kerf import find_sites
from ...errors import VoxelsmithError
from ...isosurface.isosurface import Isosurface
from ..components import Shells

LEAST_DIAMETER = 3.0
_LEAST_WALL = 1.5  # Around a socket. Where there is room, the wall is as thick as the peg's radius.
_USUAL_COUNT = 3  # For each joint. Two keep the pieces from turning, and a third from rocking.
_SHARE_OF_DEPTH, _SHARE_OF_JOINT, _SHARE_OF_MODEL = 0.4, 0.06, 0.02  # These bound a radius that is not given.
_SHRINKING = 1, 0.75, 0.55, 0.4, 0  # The shares of that radius that are tried in turn.
_LEAST_ALIGNMENT = 0.85  # The cosine between a peg's axis and the knife's normal.
_LEAST_DRAFT = -0.02  # The same cosine, below which a part of the cut is an undercut for a piece that slides along it.
_ODD_SITES = 0.02  # The share of a joint's sites whose normals may be wrong, as on creases.
_TIP_LEAD = 0.6  # Of a peg's length. A tip that is nearer to the knife has run into another part of the cut.
_ROUGHNESS = 0.3  # By which the distance to the nearest crossing may exceed that to the surface.
_RIM_POINTS = 8  # At which a socket is tested.
_MOST_SITES = 256  # That are tried in a joint.
_SMALLEST_JOINT = 1.5  # The depth of a joint that is worth reporting.


@dataclass(frozen=True)
class Knife:
    """The surface to cut along. That of a sheet lies `sheath` within the isosurface."""

    surface: Isosurface
    sheath: float


class Peg(NamedTuple):
    centre: np.ndarray
    axis: np.ndarray
    radius: float

    def lengths(self, clearance: float) -> tuple[float, float]:
        """Return how far it is rooted behind its centre, and how far it stands out."""
        return self.radius + clearance, 2 * self.radius + clearance / 2


class _Trial(NamedTuple):
    """Pegs of one size that might stand at some `centres`."""

    centres: np.ndarray
    axis: np.ndarray
    radius: float
    wall: float


@dataclass(frozen=True)
class Cut:
    """One knife's way through a `solid`, which all the knives together divide into `pieces`."""

    knife: Knife
    solid: Isosurface
    pieces: Shells
    clearance: float

    def spread_pegs(self, count: int | None, radius: float) -> tuple[list[Peg], list[int]]:
        """Return up to `count` pegs in each joint, and how many each has, from the roomiest joint down.

        Without a `count`, or with a `radius` of zero, that follows from the room there is.
        """
        sites, normals = read_back_all(
            *find_sites(self.knife.surface.bvh, self.solid.bvh, self.solid.grid, _SMALLEST_JOINT)
        )
        centres, depths = sites[:, :3] - self.knife.sheath * normals, sites[:, 3]
        behind, ahead = self._pieces_beside(centres, normals)
        # A sheath has crossings on both sides, of which one is enough.
        joints = np.where(behind < ahead if self.knife.sheath else behind != ahead, (behind << 32) + ahead, -1)
        members = [np.flatnonzero(joints == joint) for joint in np.unique(joints[joints >= 0])]
        members.sort(key=lambda each: -depths[each].max())
        trials = [self._trials(centres[each], normals[each], depths[each], radius) for each in members]
        rooms = iter(self._rooms([trial for joint in trials for trial in joint]))
        chosen = []
        for joint in trials:
            options = [self._spread(trial, next(rooms), count or _USUAL_COUNT) for trial in joint]
            chosen.append(max(options, key=lambda pegs: min(len(pegs), count or 2)))
        return [peg for pegs in chosen for peg in pegs], list(map(len, chosen))

    def pegs_at(self, places: np.ndarray, radii: Sequence[float]) -> list[Peg | None]:
        """Return a peg where the knife is nearest to each place, or None without room. A radius of zero is chosen."""
        knife = self.knife.surface
        nearest = knife.nearest_crossings(places)
        points, normals = (each[nearest] for each in read_back_all(knife.bvh.points, knife.bvh.normals))
        aside = places - points - normals * ((places - points) * normals).sum(axis=1, keepdims=True)
        centres = points + aside.clip(-1, 1) - self.knife.sheath * normals
        behind, ahead = self._pieces_beside(centres, normals)
        if self.knife.sheath:
            normals = np.where((behind > ahead)[:, None], -normals, normals)
        joints = (np.minimum(behind, ahead) << 32) + np.maximum(behind, ahead)
        firsts = normals[(joints[:, None] == joints).argmax(axis=1)]
        if ((firsts * normals).sum(axis=1) < _LEAST_ALIGNMENT).any():
            raise VoxelsmithError("Two keys between the same pieces point different ways, so those could not be joined")
        depths = -self.solid.rough_distances(upload(centres, wp.vec3, knife.device), np.inf)
        gaps = np.linalg.norm(centres[:, None] - centres, axis=2) + np.diag(np.full(len(centres), np.inf))
        most = np.minimum(_SHARE_OF_DEPTH * depths, (gaps.min(axis=1) - _LEAST_WALL) / 2 - self.clearance)
        trials = [
            [_Trial(centre[None], axis, *size) for size in _sizes(given, min(largest, self._usual_radius))]
            for centre, axis, given, largest in zip(centres, firsts, radii, most, strict=True)
        ]
        rooms = iter(self._rooms([trial for each in trials for trial in each]))
        pegs: list[Peg | None] = []
        for each in trials:
            fitting = [Peg(trial.centres[0], trial.axis, trial.radius) for trial in each if next(rooms)[0] >= 0]
            pegs.append(next((peg for peg in fitting if all(self._are_apart(peg, old) for old in pegs if old)), None))
        return pegs

    @property
    def _usual_radius(self) -> float:
        return _SHARE_OF_MODEL * float(np.ptp(self.solid.bounds, axis=0).max())

    def _are_apart(self, peg: Peg, other: Peg) -> bool:
        needed = peg.radius + other.radius + 2 * self.clearance + _LEAST_WALL
        return bool(np.linalg.norm(peg.centre - other.centre) >= needed - 1e-3)

    def _pieces_beside(self, centres: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """Return the piece behind each site, and the piece ahead of it."""
        faces = centres + np.array([-0.5, 0.5])[:, None, None] * self.clearance * normals
        shells = self.pieces.nearest_to(faces.reshape(-1, 3))
        return self.pieces.islands()[0][shells].astype(np.int64).reshape(2, -1)

    def _trials(self, centres: np.ndarray, normals: np.ndarray, depths: np.ndarray, radius: float) -> list[_Trial]:
        """Return the sizes to try in a joint, from the best down, each with a sample of the sites that may hold it."""
        is_aligned = normals @ normals[depths.argmax()] > _LEAST_ALIGNMENT
        axis = normalized((depths[is_aligned] ** 3 @ normals[is_aligned])[None].astype(float))[0]
        # The pieces must slide apart along it. On a wavy cut, the way out of one flank is barred by the next.
        if np.quantile(normals @ axis, _ODD_SITES) < _LEAST_DRAFT:
            mean = normalized(normals.sum(axis=0, dtype=float)[None])[0]
            axis = mean if np.quantile(normals @ mean, _ODD_SITES) > _LEAST_DRAFT else axis
        is_aligned = normals @ axis > _LEAST_ALIGNMENT
        across = float(np.ptp(centres, axis=0).max())
        largest = min(_SHARE_OF_DEPTH * float(depths.max()), max(_SHARE_OF_JOINT * across, self._usual_radius))
        trials = []
        for size, wall in _sizes(radius, largest):
            usable = np.flatnonzero(is_aligned & (depths >= size + self.clearance + wall))
            usable = usable[np.argsort(-depths[usable], kind="stable")]
            trials.append(_Trial(centres[usable[:: len(usable) // _MOST_SITES + 1]], axis, size, wall))
        return trials

    def _rooms(self, trials: list[_Trial]) -> list[np.ndarray]:
        """Return, for each site of each trial, by how much the solid is deeper than its socket and wall need."""
        counts = [len(each.centres) for each in trials]
        if not sum(counts):
            return [np.empty(0)] * len(trials)
        centres = np.concatenate([each.centres for each in trials])
        axes = np.repeat([each.axis for each in trials], counts, axis=0)
        radii, walls = np.repeat([(each.radius, each.wall) for each in trials], counts, axis=0).T
        roots, lengths = Peg(centres, axes, radii).lengths(self.clearance)
        sockets = radii + self.clearance
        stations = centres + np.array([-roots / 2, 0 * roots, lengths / 2, lengths])[..., None] * axes
        across = normalized(np.cross(axes, np.eye(3)[abs(axes).argmin(axis=1)])) * sockets[:, None]
        turns = np.linspace(0, 2 * np.pi, _RIM_POINTS, endpoint=False)[:, None, None]
        middles = centres if self.knife.sheath else centres - np.reshape(roots, (-1, 1)) * axes
        rim = middles + np.cos(turns) * across + np.sin(turns) * np.cross(axes, across)
        reach = float((2 * sockets + walls).max())

        def distances(surface: Isosurface, points: np.ndarray) -> wp.array:
            return probe(surface.bvh, surface.grid, upload(points.reshape(-1, 3), wp.vec3, surface.device), reach)[0]

        found = read_back_all(
            distances(self.solid, stations), distances(self.knife.surface, np.vstack([stations[3:], rim]))
        )
        depths, (tips, *heights) = -found[0].reshape(4, -1), found[1].reshape(1 + _RIM_POINTS, -1) + self.knife.sheath
        rooms = np.minimum(depths[0] - radii, depths[1:].min(axis=0) - sockets - walls)
        is_clear = tips > _TIP_LEAD * lengths
        if self.knife.sheath:  # Its socket has a flat mouth, which must lie within the kerf all around.
            is_clear &= np.max(heights, axis=0) < self.clearance / 2 + self.knife.sheath + _ROUGHNESS
        else:  # A root that stands out past an edge of the knife would hook the pieces together.
            is_clear &= np.max(heights, axis=0) < _ROUGHNESS
        return np.split(np.where(is_clear, rooms, -1), np.cumsum(counts)[:-1])

    def _spread(self, trial: _Trial, rooms: np.ndarray, count: int) -> list[Peg]:
        """Return up to `count` pegs: one in the roomiest site, or each of several as far from the others as it can."""
        centres = trial.centres[rooms >= 0]
        pegs: list[Peg] = []
        if len(centres) == 0:
            return []
        gaps = np.linalg.norm(centres - centres.mean(axis=0), axis=1)
        nearest = np.full(len(centres), np.inf)
        while len(pegs) < count and nearest.max() >= 2 * (trial.radius + self.clearance) + trial.wall:
            pegs.append(Peg(centres[gaps.argmax()], trial.axis, trial.radius))
            gaps = nearest = np.minimum(nearest, np.linalg.norm(centres - pegs[-1].centre, axis=1))
        return pegs if len(pegs) > 1 else [Peg(centres[0], trial.axis, trial.radius)]


def _sizes(radius: float, largest: float) -> list[tuple[float, float]]:
    """Return the radii and walls to try in turn, for a given `radius` or else from the `largest` down."""
    radii = [radius] if radius else [max(share * largest, LEAST_DIAMETER / 2) for share in _SHRINKING]
    return list(dict.fromkeys([*((each, each) for each in radii), (radii[-1], _LEAST_WALL)]))
