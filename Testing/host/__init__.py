"""Stands in for the Slicer application around slicer-core's real scene. It supplies what the module uses, no more."""
