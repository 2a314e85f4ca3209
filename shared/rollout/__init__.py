"""The one rollout engine."""
