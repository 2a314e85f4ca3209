"""Clone an expert by asking it about the learner's own states."""
