"""One module for each kind of benchmark, with a `KIND`. What needs a framework is in `worker/`."""
