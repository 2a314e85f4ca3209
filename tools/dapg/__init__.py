"""Outlearn demonstrations: PPO plus a demonstration term."""
