import iopath_bench
from iopath_bench.cli import options


def suite(
    scratch: options.Scratch = None,
    baseline: options.Baseline = None,
    write: options.Write = False,
    emulate: options.Emulate = None,
    skip: options.Skip = None,
    price: options.Price = None,
    resume: options.Resume = None,
    profile: options.Profile = None,
    as_json: options.Json = False,
    out: options.Out = None,
    brief: options.Brief = False,
) -> None:
    """The audit, then the benchmarks of a profile (quick or full), in one record."""
    options.run(
        lambda listener: iopath_bench.suite(
            scratch=scratch,
            baseline=baseline,
            write=write or None,
            emulate=emulate,
            skip=options.words(skip) or (),
            price=price,
            resume=resume,
            profile=profile,
            listener=listener,
        ),
        as_json=as_json,
        out=out,
        brief=brief,
        keep=True,
        uses=[baseline],
    )
