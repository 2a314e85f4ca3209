"""Record an expert's episodes."""
