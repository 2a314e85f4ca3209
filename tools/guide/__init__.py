"""Learn in a model of the environment, to spare real steps."""
