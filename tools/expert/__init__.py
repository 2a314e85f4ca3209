"""Train a Stable-Baselines3 teacher."""
