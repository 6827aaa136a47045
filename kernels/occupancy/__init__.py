"""Sets of cells. A `Grid` holds one: cell (i, j, k) is set where its sample (i, j, k) is inside."""
