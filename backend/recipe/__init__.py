"""The declarations that a recipe is made of. Nothing here loads NumPy or Warp."""
