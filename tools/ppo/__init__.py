"""Learn from rewards with PPO."""
