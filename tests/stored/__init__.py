"""Files that release 0.1.0 saved, which every later one must open whole. They are never made anew.

Blender 4.5 saved the .blend. `stacks.json` lists what each of its results held then.
"""

from pathlib import Path

FORMAT_1 = Path(__file__).parent / "format_1"


def stored_part(now, stored):
    """Give some JSON without the keys that have been added since, to compare with what was `stored`."""
    if isinstance(now, dict) and isinstance(stored, dict):
        return {key: stored_part(value, stored[key]) for key, value in now.items() if key in stored}
    if isinstance(now, list) and isinstance(stored, list) and len(now) == len(stored):
        return list(map(stored_part, now, stored))
    return now
