"""Union, intersection and difference. Away from seams, the operands' crossings carry over untouched."""

from ...kernels.core.arrays import prefetch, read_back
from ...kernels.grid.grid import DIFFERENCE, INTERSECTION, UNION, combined_signs, signs_at, with_masks
from ...kernels.grid.topology import carry_over_trimmed
from ...kernels.voxelize.specks import flipped_specks, remove_specks
from ..isosurface.derived import derive
from ..isosurface.isosurface import Isosurface


def combine(operation: int, *surfaces: Isosurface) -> Isosurface:
    """Return the union or intersection of all `surfaces`, or the first less all the others."""
    if len(surfaces) == 1:
        return surfaces[0]
    signs = combined_signs(*(surface.grid for surface in surfaces), operation=operation)
    parents = [surface.crossings for surface in surfaces]
    cleaned, has_specks = flipped_specks(signs, crumbs=operation != UNION, bubbles=operation == UNION)
    prefetch(has_specks)
    crossings = carry_over_trimmed(cleaned, *parents, operation=operation)
    own = surfaces[0].grid
    # Only specks that the cut made are removed. The first operand seldom has any of its own.
    if operation != UNION and read_back(has_specks)[0] and (plain := remove_specks(own, bubbles=False)) is not own:
        old_specks = signs_at(signs.coords, own, plain, operation=DIFFERENCE)
        kept = with_masks(signs, signs_at(signs.coords, with_masks(signs, old_specks), signs, operation=INTERSECTION))
        restored = with_masks(signs, signs_at(signs.coords, cleaned, kept))
        crossings = carry_over_trimmed(restored, *parents, operation=operation)
    return derive(crossings, *surfaces)
