"""What the forked workers share. `import_heavy` also spares each a garbage collection of it all."""

from iopath_bench.process.importing import import_heavy

for name in (
    *("torch", "torch._dynamo", "torchvision", "scipy.special", "pytest"),
    *("torch.distributed.fsdp", "torch.distributed.pipelining", "torch._inductor.config"),
    *("iopath_bench.bench.worker.train", "tests.support.forked_workers"),
):
    import_heavy(name)
