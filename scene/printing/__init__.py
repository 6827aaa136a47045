"""Size, check, look into and export a print."""
