"""Dual contouring: from crossings to a closed, manifold mesh of quads."""
