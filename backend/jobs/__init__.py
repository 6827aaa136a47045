"""Run a recipe on its sources: the one path behind every button, command and script."""
