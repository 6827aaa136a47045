"""Union, intersection and difference. Away from seams, the operands' crossings carry over untouched."""

from ...kernels.grid.crossings import carry_over
from ...kernels.grid.grid import DIFFERENCE, INTERSECTION, UNION, combined_signs, signs_at, with_masks
from ...kernels.grid.topology import trimmed
from ...kernels.voxelize.specks import remove_specks
from ..isosurface.derived import derive
from ..isosurface.isosurface import Isosurface


def combine(operation: int, *surfaces: Isosurface) -> Isosurface:
    """Return the union or intersection of all `surfaces`, or the first less all the others."""
    if len(surfaces) == 1:
        return surfaces[0]
    signs = trimmed(combined_signs(*(surface.grid for surface in surfaces), operation=operation))
    cleaned = remove_specks(signs, crumbs=operation != UNION, bubbles=operation == UNION)
    if cleaned is not signs and operation != UNION:  # Only specks that the cut made are removed.
        old_specks = signs_at(
            signs.coords, surfaces[0].grid, remove_specks(surfaces[0].grid, bubbles=False), operation=DIFFERENCE
        )
        kept = with_masks(signs, signs_at(signs.coords, with_masks(signs, old_specks), signs, operation=INTERSECTION))
        cleaned = with_masks(signs, signs_at(signs.coords, cleaned, kept))
    crossings = carry_over(cleaned, *(surface.crossings for surface in surfaces), operation=operation)
    return derive(crossings, *surfaces)
