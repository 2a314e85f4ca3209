"""The learners and their mathematics."""
