"""The models that iopath trains, and the one training step."""
