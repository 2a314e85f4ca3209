"""Safe outputs, journals of unfinished work, and checkpoints."""
