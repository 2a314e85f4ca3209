"""Everything that the POLICY argument can name."""
