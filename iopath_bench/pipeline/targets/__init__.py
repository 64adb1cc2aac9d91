"""What is measured: one module for each kind. All implement `experiment.Target`."""
