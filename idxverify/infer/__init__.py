"""Questions about loop nests that bring no hints: bounds, provenance, ragged loops and reshapes."""
