"""Demonstrations: in memory, checked against spaces, and read from any format."""
