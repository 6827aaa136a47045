"""Keep recent level sets under keys made from all that went into them, so that none is ever stale."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any

budget_bytes = 256 << 20
_MOST_ENTRIES = 32
_entries: OrderedDict[Hashable, Any] = OrderedDict()


def remembered(key: Hashable, make: Callable[[], Any]) -> Any:
    """Give what `make` gave for `key`, or call it now. Its result has `bytes`."""
    if key not in _entries:
        _entries[key] = make()
    _entries.move_to_end(key)
    return _entries[key]


def trim() -> None:
    """Drop the least recently used entries until the rest fit. They grow as their bands are asked for."""
    for key in [key for key, entry in _entries.items() if entry.bytes > budget_bytes]:
        del _entries[key]
    while len(_entries) > _MOST_ENTRIES or sum(entry.bytes for entry in _entries.values()) > budget_bytes:
        _entries.popitem(last=False)


def clear() -> bool:
    """Forget everything, and tell whether there was anything."""
    had_any = bool(_entries)
    _entries.clear()
    return had_any
