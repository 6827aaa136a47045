"""Import and export mesh files with Blender's own code."""
