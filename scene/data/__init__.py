"""Read and write Blender's meshes, volumes and objects."""
