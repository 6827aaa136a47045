"""Work on the dual mesh: sharp edges, fewer faces, and the sources' attributes."""
