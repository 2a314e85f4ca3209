"""One thin adapter for each layout of demonstration file."""
