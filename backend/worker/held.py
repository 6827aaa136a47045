"""Send each large geometry to the worker once. It stays there for as long as the sender keeps the same object."""

import hashlib
import weakref
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from ..geometry.geometry import Geometry
from ..io.atomic import patiently
from ..jobs.job import Job
from . import wire

_FEWEST_FACES = 5000  # A smaller one costs less than a file of its own.


class Sender:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._sent: dict[int, weakref.ref[Geometry]] = {}
        self._numbers = count(1)

    def write(self, path: Path, job: Job) -> None:
        """Write a job with numbers in place of its large geometries, and with all the numbers that are still in use."""
        for number in [number for number, sent in self._sent.items() if sent() is None]:
            del self._sent[number]
            wire.discard(self._folder / f"{number}.geometry")
        brief = _with_each(job, self._number_of)
        wire.write(path, (brief, tuple(self._sent)))

    def forget(self) -> None:
        """Send everything anew from now on. No number is used twice, since it may stand for a key."""
        for number in self._sent:
            wire.discard(self._folder / f"{number}.geometry")
        self._sent.clear()

    def _number_of(self, geometry: Geometry) -> int | Geometry:
        if len(geometry.faces) < _FEWEST_FACES or geometry.volumes:  # A volume's file may change.
            return geometry
        number = next((number for number, sent in self._sent.items() if sent() is geometry), None)
        if number is None:
            number = next(self._numbers)
            # The worker never hashes it. Where its key is not known yet, the number tells it from all others.
            known = vars(geometry).get("key")
            name = hashlib.sha256(repr(known).encode()).hexdigest() if known else number
            wire.write(self._folder / f"{number}.geometry", (geometry, name))
            self._sent[number] = weakref.ref(geometry)
        return number


class Receiver:
    """A geometry's file waits until a job that is run needs it, so cancelled jobs lose nothing."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._held: dict[int, Geometry] = {}

    def take(self, path: Path) -> Job:
        brief, in_use = patiently(partial(wire.take, path))
        self._held = {number: each for number, each in self._held.items() if number in in_use}
        return _with_each(brief, self._geometry_of)

    def forget(self) -> None:
        self._held.clear()

    def _geometry_of(self, sent: int | Geometry) -> Geometry:
        if isinstance(sent, Geometry):
            return sent
        if sent not in self._held:
            geometry, name = patiently(partial(wire.take, self._folder / f"{sent}.geometry"))
            vars(geometry)["key"] = (name,)
            self._held[sent] = geometry
        return self._held[sent]


def _with_each(job: Job, change: Any) -> Job:
    named, groups = ({name: change(each) for name, each in table.items()} for table in (job.named, job.groups))
    return replace(job, source=change(job.source), named=named, groups=groups)
