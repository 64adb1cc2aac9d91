"""What follows from the cases of a benchmark."""
