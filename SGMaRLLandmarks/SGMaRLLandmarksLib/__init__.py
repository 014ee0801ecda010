"""The Slicer side of SGMaRL Landmarks. Importing it does not import torch."""
