"""Command-line conventions that every tool follows."""
