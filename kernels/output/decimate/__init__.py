"""Decimation by half-edge collapse, in tiles of space that threads own."""
