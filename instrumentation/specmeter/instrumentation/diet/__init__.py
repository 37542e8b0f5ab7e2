"""The verify diet: a command's whole output goes to a file, and only its tail to the model."""
