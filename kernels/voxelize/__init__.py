"""From triangles to signs and crossings, thin parts and gaps included. Lengths are in voxels."""
