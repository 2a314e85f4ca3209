"""Score a policy."""
