"""Compare methods over seeds in one page."""
