"""Environments: naming them, building them, and their spaces."""
