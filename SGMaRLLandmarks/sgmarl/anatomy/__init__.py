"""What is particular to one anatomy."""
