"""Learn in few real steps, inside a learned model."""
