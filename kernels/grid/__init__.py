"""The sparse grid of leaves, and what it carries: signs, crossings and narrow bands."""
