"""Check a mesh for printing, measure its walls, and write it for a slicer. All of it runs on the host."""
