"""Peak bytes of a job, as measured by benchmarks/race.py and rounded up."""

MESH_BYTES = 170  # For each face of the result, as are the next four.
BAND_BYTES = 150
THIN_BYTES = 300
SHARP_BYTES = 60
REDUCING_BYTES = 200
PLANE_BYTES = 12  # For each lattice plane that a triangle crosses: its entries in the leaves' lists.
TRIANGLE_BYTES = 250
CELL_BYTES = 30  # For each cell that is listed.
