from msgspec.structs import replace

from iopath_bench.bench.catalog.operators import FAMILIES
from iopath_bench.bench.exports import require_folder, write_files
from iopath_bench.bench.kinds.llm.llmperf import llmperf_files
from iopath_bench.bench.kinds.ops.xpu_perf import xpu_perf_files
from iopath_bench.bench.measure.llm import NAME_A_SERVER, server_address
from iopath_bench.bench.record.llm import LlmCase
from iopath_bench.bench.record.operators import OpCase
from iopath_bench.bench.resuming import load_resumable
from iopath_bench.bench.runner import Runner
from iopath_bench.bench.settings import BenchOptions, LlmOptions, Matrix, OpsOptions
from iopath_bench.core.errors import InputError
from iopath_bench.core.options import entry_point
from iopath_bench.core.profile_schema import Profile
from iopath_bench.core.profiles import load_profile
from iopath_bench.core.record import Record
from iopath_bench.system.clock_sync import clock_findings
from iopath_bench.system.host import is_clock_synced
from iopath_bench.system.installed import require_modules
from iopath_bench.system.run import recording


@entry_point
def bench(options: BenchOptions) -> Record:
    kind, resolved = options.kind, options.profile
    earlier = None if options.resume is None else load_resumable(options.resume)
    with recording("bench", {"bench": resolved.bench}, options.listener) as run:
        run.add(replace(one, advisory=True) for one in clock_findings(is_clock_synced()))
        files = {"data": options.data, "trace": options.trace} if kind == "train" else {}
        runner = Runner(run, resolved, sizes_every_model="input_size" in options.given, **files)
        runner.carry_out([(kind, resolved.bench.matrix(kind))], earlier)
    return run.record


@entry_point
def bench_ops(options: OpsOptions) -> Record:
    resolved, xpu_perf_csv = options.profile, options.xpu_perf_csv
    require_folder(xpu_perf_csv, [f"{op}-torch.csv" for op in resolved.bench.ops.ops or FAMILIES])
    with recording("bench", {"bench": resolved.bench}, options.listener) as run:
        (runner := Runner(run, resolved)).carry_out([("ops", Matrix())])
        if xpu_perf_csv:
            write_files(xpu_perf_csv, xpu_perf_files(runner.cases_of(OpCase), runner.machine))
    return run.record


@entry_point
def bench_llm(options: LlmOptions) -> Record:
    resolved, results_dir = _with_one_load(options), options.results_dir
    if server_address(settings := resolved.bench.llm) is None:
        raise InputError("no server is named.", NAME_A_SERVER)
    stem = f"*_{settings.input_tokens}_{settings.output_tokens}_*"  # the server may name the model
    require_folder(results_dir, [f"{stem}summary.json", f"{stem}individual_responses.json"])
    with recording("bench", {"bench": {"llm": settings}}, options.listener) as run:
        require_modules("bench llm", ["aiohttp"], "llm")
        (runner := Runner(run, resolved)).carry_out([("llm", Matrix())])
        if results_dir:
            cases, began = runner.cases_of(LlmCase), run.record.started_at
            write_files(results_dir, llmperf_files(cases, settings, began, options.metadata or {}))
    return run.record


def _with_one_load(options: LlmOptions) -> Profile:
    """A load that was asked for replaces the profile's, of whatever kind that is."""
    concurrency, rate, sweep = map(options.given.get, ("concurrency", "rate", "sweep"))
    if sum(map(bool, (concurrency, rate, sweep))) > 1:
        raise InputError("--concurrency, --rate and --sweep each set the load.", "give only one.")
    if sweep and "requests" in options.given:
        raise InputError("--sweep sets its own number of requests.", "leave out --requests.")
    others = {"sweep": False, "rates": rate or ()} if concurrency or rate else {}
    return load_profile(options.profile, bench={"llm": others})
