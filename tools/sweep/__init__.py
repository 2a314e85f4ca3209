"""Run a tool over seeds, a grid or a search."""
