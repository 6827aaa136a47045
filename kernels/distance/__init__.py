"""Distance and closest-point queries against triangles, crossings and analytic shapes."""
