"""From triangles to signs and crossings, thin parts and gaps included."""
