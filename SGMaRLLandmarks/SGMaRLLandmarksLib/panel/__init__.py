"""The sections of the panel, one to a file. Each has a `.ui` file of the same name."""
