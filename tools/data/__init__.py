"""Inspect, check, convert, merge, filter and export files."""
