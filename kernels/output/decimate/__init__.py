"""Decimation by half-edge collapse, in blocks of space that threads own."""
