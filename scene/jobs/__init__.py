"""Make jobs from the scene, run them, and keep results up to date."""
