"""Apply declared steps: convert their settings to voxels, fetch their operands, and call their tools."""
