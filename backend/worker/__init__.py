"""The process that runs jobs for a Blender with a window, and the way to talk to it."""
