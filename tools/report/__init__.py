"""Compare methods over seeds: what each reached, and what it cost."""
