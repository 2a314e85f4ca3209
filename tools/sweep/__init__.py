"""Run a tool over seeds and settings, or search for the best settings."""
