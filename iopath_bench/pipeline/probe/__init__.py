"""The part of `watch` that runs inside a job.

It runs on the job's own Python, from 3.8, so it imports only the standard library and itself.
Nothing in it may raise into the job, print, draw a random number of the job's, or block it.
"""

ADDRESS_VARIABLE = "IOPATH_WATCH"
"""The name of the abstract Unix socket on which iopath listens."""
