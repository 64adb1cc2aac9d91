"""Follows a job that is not iopath's own, from outside and through the probe."""
