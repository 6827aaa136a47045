"""Keep recent results under keys made from all that went into them, so that none is ever stale."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

budget_bytes = 256 << 20
_MOST_ENTRIES = 32  # Besides those that cost nothing, because a later one holds all their data.


class Held:
    """Something whose memory counts against the budget. Results share most of their data, which counts once."""

    @property
    def own_bytes(self) -> int:
        """Roughly the memory held, without that of the `parts`."""
        return 0

    @property
    def parts(self) -> Iterable["Held"]:
        """What this keeps alive, and may share with others."""
        return ()

    def shed(self) -> None:
        """Drop what is quick to compute again."""


_Entry = TypeVar("_Entry", bound=Held)
_entries: OrderedDict[Hashable, Any] = OrderedDict()


def reachable(root: Held, counted: set[Held]) -> set[Held]:
    """Return `root` and all that it keeps alive, except what is `counted` already."""
    found, waiting = set(), [root]
    while waiting:
        if (each := waiting.pop()) not in found and each not in counted:
            found.add(each)
            waiting += each.parts
    return found


def total_bytes(members: Iterable[Held]) -> int:
    return sum(each.own_bytes for each in members)


def find(key: Hashable) -> Any:
    """Return the entry under `key`, or None."""
    if key in _entries:
        _entries.move_to_end(key)
    return _entries.get(key)


def remembered(key: Hashable, make: Callable[[], _Entry]) -> _Entry:
    """Return what `make` returned for `key`, or call it now."""
    if (entry := find(key)) is None:
        entry = _entries[key] = make()
    return entry


def trim(*in_use: Held) -> None:
    """Keep the most recently used entries that fit. What a running job has `in_use` costs nothing to keep."""
    counted = {member for each in in_use for member in reachable(each, set())}
    room, places = budget_bytes, _MOST_ENTRIES
    kept: set[Held] = set()
    for key, entry in reversed(list(_entries.items())):
        added = reachable(entry, counted)
        if total_bytes(added) > room:
            for each in added:
                each.shed()
            added = reachable(entry, counted)
        size = total_bytes(added)
        takes_place = size > 0 or entry in kept  # A step that changes nothing puts its input under one more key.
        if size > room or (takes_place and not places):
            del _entries[key]
        else:
            counted |= added
            kept.add(entry)
            room, places = room - size, places - takes_place


def clear() -> None:
    _entries.clear()
