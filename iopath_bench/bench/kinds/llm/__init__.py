"""A language model's server, under one load after another."""

from collections.abc import Iterator

from iopath_bench.bench.kind import Kind
from iopath_bench.bench.kinds.llm import findings, judge, report
from iopath_bench.bench.measure.llm import NAME_A_SERVER, server_address
from iopath_bench.bench.record.llm import LlmCase
from iopath_bench.bench.runner import Runner
from iopath_bench.core.errors import NotInstalledError
from iopath_bench.core.findings import not_measured
from iopath_bench.system.installed import require_modules

_ROUNDS_IN_A_SWEEP = 4  # so that starting and draining are a small part of each load


def _measure(runner: Runner, _waiting: list[LlmCase]) -> None:
    """A suite goes on without a server. `bench llm` has already refused to."""
    try:
        if (address := server_address(runner.settings.llm)) is None:
            raise NotInstalledError("no server is named.", NAME_A_SERVER)
        require_modules("bench llm", ["aiohttp"], "llm")
    except NotInstalledError as error:
        runner.keep(finding=not_measured("llm.not-measured", "llm", error.message, error.hint))
        return
    from iopath_bench.bench.measure.llm.load import run_loads

    run_loads(address, runner.settings.llm, _loads(runner), runner.run.progress, runner.keep)


def _loads(runner: Runner) -> Iterator[tuple[int | None, float | None, int]]:
    """Each as its concurrency or its rate, and its count of requests."""
    settings = runner.settings.llm
    if settings.sweep:
        for concurrency in (2**n for n in range(settings.max_concurrency.bit_length())):
            yield concurrency, None, _ROUNDS_IN_A_SWEEP * max(2, concurrency)
            done = runner.cases_of(LlmCase)
            if judge.find_knee(done) or not judge.is_reliable(done[-1]):
                return
    elif settings.rates:
        yield from ((None, rate, settings.requests) for rate in dict.fromkeys(settings.rates))
    else:
        yield from ((n, None, settings.requests) for n in dict.fromkeys(settings.concurrencies))


KIND = Kind(
    title="Serving",
    uses_device=False,
    cases=lambda _runner, _matrix: (),  # the server names the model, and a sweep finds its own end
    measure=_measure,
    conclude=judge.conclude,
    findings=findings.findings,
    summary=findings.summary,
    figures=judge.figures,
    view=report.view,
    headline=report.headline,
)
