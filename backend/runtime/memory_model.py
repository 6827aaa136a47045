"""The one model of a job's memory, behind every refusal, the cache's budget and the panel's estimate.

The figures are peak bytes, as measured by benchmarks/race.py and rounded up. Nothing here loads NumPy or Warp.
"""

from dataclasses import dataclass, replace

# For each face of a result.
MESH_BYTES = 170
BAND_BYTES = 150  # For each band that is held at once.
CLEARANCE_BYTES = 550  # Of an operand that is offset, with the surfaces on the way.
LIQUID_BYTES = 450  # Of points that are blended, with the surfaces on the way.
SHEET_BYTES = 600
FILLING_BYTES = 300
SHARP_BYTES = 75
DECIMATION_BYTES = 200
SPLICE_BYTES = 350
SURFACE_POINT_BYTES = 80  # Where any attribute varies.
CHANNEL_BYTES = 8  # For each number of an attribute, here and in Blender.
SURFACE_VOXEL_BYTES, SOLID_VOXEL_BYTES = 15, 100  # Where the result is a set of cells.

# For each item of a source.
TRIANGLE_BYTES = 250
BIN_ENTRY_BYTES = 12  # Triangles have about one entry in the leaves' bins for each lattice plane that they cross.
POINT_BYTES = 100  # One that is sorted into its cell.
BALL_BYTES = 16  # One with a radius, if it must be copied for the kernels.

# For each leaf.
BAND_LEAF_BYTES = 7000  # Three arrays of values, and the grid.
CELL_LEAF_BYTES = 1000  # While a set of cells is built. It keeps a fifth of that.
BALL_LEAF_BYTES = 1200  # While balls are stamped into it.
LISTED_LEAF_BYTES = 40  # For each time that a ball lists it.
ATTRIBUTE_LEAF_BYTES = 4600  # Of an attribute grid, whose samples each know their nearest site.
ATTRIBUTE_BRICK_BYTES = 3000  # For each channel of a grid that is read.
UNPACKED_LEAF_BYTES = 700  # A byte for each cell.
NANOVDB_LEAF_BYTES = 11_000

# For each cell that is listed.
CELL_BYTES = 30
VERTEX_CELL_BYTES, ATTRIBUTED_CELL_BYTES = 60, 180  # As a vertex of a result, without and with attributes.
INDEX_GRID_CELL_BYTES = 120
CORNER_CELL_BYTES = 500

OCTREE_NODE_BYTES = 1200  # While the balls of a large closing are found.

# For each sample of a dense array.
DENSE_IN_BYTES, DENSE_OUT_BYTES = 14, 10
DENSE_CELL_BYTES, DENSE_FIELD_BYTES = 2.5, 6.5
DENSE_POSITION_BYTES = 24
DENSE_CHANNEL_BYTES = 16

# What stays held afterward.
HELD_LEAF_BYTES = 700
HELD_BAND_LEAF_BYTES = 2500
HELD_TRIANGLE_BYTES = 60
HELD_PER_CROSSING = {"crossings": 4, "bvh": 26, "hermite": 24, "source_triangles": 8}  # By an isosurface's members.


@dataclass(frozen=True)
class Estimate:
    """The size of a job at one voxel size."""

    voxel_size: float
    faces: float
    bytes_per_face: float
    extent: float = 0  # The largest coordinate, in voxels.
    bin_entries: float = 0
    triangles: float = 0

    @property
    def bytes(self) -> float:
        return self.faces * self.bytes_per_face + self.bin_entries * BIN_ENTRY_BYTES + self.triangles * TRIANGLE_BYTES

    def coarsened(self, factor: float) -> "Estimate":
        """Return the same job with voxels `factor` times as large."""
        return replace(
            self,
            voxel_size=self.voxel_size * factor,
            faces=self.faces / factor / factor,
            extent=self.extent / factor,
            bin_entries=self.bin_entries / factor,
        )


def meshing_bytes(is_sharp: bool, is_decimated: bool, keeps_source: bool) -> float:
    """Return what the settings of a mesh output add for each face."""
    return SHARP_BYTES * is_sharp + DECIMATION_BYTES * is_decimated + SPLICE_BYTES * keeps_source


def conversion_bytes(half_width: float) -> float:
    """Return the bytes for each face of a level set whose band is read."""
    return BAND_BYTES * (0.7 + half_width / 10)
