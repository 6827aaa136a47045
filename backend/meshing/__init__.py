"""From an isosurface to the mesh that is asked for, with the attributes of its sources."""
