"""What the paper compares with, on MONAI and ANTs."""
