"""What a sculptor asks of a remesh besides a solid: that chosen faces stay as they are, and that symmetry holds."""
