"""The machine: its GPUs, cgroups and mounts, and the one sampler."""
