"""Work on the dual mesh: sharp edges, decimation, and the transfer of the sources' attributes."""
