"""What surrounds a learner in a tool: its inputs, curve, saves and result."""
