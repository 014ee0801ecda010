"""DeepMaQ: one agent a landmark, on one shared network a scale."""
