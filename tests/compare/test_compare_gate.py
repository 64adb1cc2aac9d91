"""`compare` exits 0 only for what it compared, and found as good."""

import gzip
import random
from itertools import pairwise

import pytest
from msgspec.structs import replace

from benchmarks.rigs.fleets import (
    CODES,
    on_host,
    scaled,
    write_runs,
)
from benchmarks.rigs.pci import Part, lspci_text, port
from iopath_bench import check_links, compare, save_record
from iopath_bench.bench.record.llm import Client, Failures, Spread
from iopath_bench.core.findings import Finding
from iopath_bench.core.profiles import load_profile
from iopath_bench.core.record_files import encode_record
from iopath_bench.data.record import FileSizes
from iopath_bench.pipeline.record.feed import Evidence
from iopath_bench.storage.record import StorageResult, Sweep
from tests.support.gates import (
    changes,
    later,
    said,
    saved,
    with_case,
    with_feed,
)
from tests.support.nodes import judged, measured, server

AUDIT, STORAGE, WATCH, LLM = map(saved, ("audit", "storage", "watch", "llm"))
KINDS = ("train", "infer", "max-batch", "scaling", "soak", "ops", "llm", "suite")


def code(old, new):
    return CODES[compare(old, new).status]


@pytest.fixture
def folders(tmp_path):
    return lambda old, new: compare(
        write_runs(tmp_path / "old", old), write_runs(tmp_path / "new", new)
    )


def times(factor):
    return lambda value: value and value * factor


def with_finding(record, name, status, subject="it"):
    finding = Finding(id=name, status=status, subject=subject, message="as planted.")
    return replace(record, findings=[*record.findings, finding])


@pytest.mark.parametrize("kind", [*KINDS, "audit", "storage", "saturate", "watch", "check-links"])
def test_a_run_is_as_good_as_itself_unless_it_was_cut_short(kind):
    record = saved(kind)
    assert code(record, later(record, 600)) == 0
    assert code(record, replace(record, complete=False)) == 3
    assert code(replace(record, complete=False), record) == 3


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ({"error": "the worker crashed."}, 1),
        ({"skipped": "out of memory.", "is_out_of_memory": True}, 1),
        ({"skipped": "timm is not installed."}, 3),
        ({"attempts": 0}, 3),
    ],
    ids=["crashed", "out of memory", "skipped", "not reached"],
)
def test_a_case_that_no_longer_runs_is_no_pass(kind, ending, expected):
    result = compare(saved(kind), with_case(saved(kind), **ending))
    assert CODES[result.status] == expected
    assert (ending.get("error") or ending.get("skipped") or "") in said(result)


@pytest.mark.parametrize(
    ("kind", "fields", "expected"),
    [
        ("scaling", {"samples_per_s": None}, 3),
        ("scaling", {"samples_per_s": times(0.3)}, 1),
        ("train", {"peak_memory_bytes": times(2.5)}, 1),
        ("infer", {"p50_s": times(3)}, 1),
        ("infer", {"p90_s": times(20)}, 1),
        ("infer", {"p90_s": times(1.8), "cold_start_s": times(2)}, 0),
        ("max-batch", {"largest_batch": 16}, 1),
        ("max-batch", {"memory_cap_bytes": 10**10, "largest_batch": 30}, 3),
        ("ops", {"bytes_per_s": times(0.1), "bound": "launch"}, 1),
        ("ops", {"bound": "launch"}, 0),
        ("llm", {"output_tokens_per_s": None}, 3),
        ("llm", {"first_token_s": Spread(mean=9, p50=9, p90=None, p99=None)}, 1),
        ("llm", {"base_url": "http://127.0.0.1:1"}, 0),
    ],
)
def test_each_kind_of_figure_is_compared(kind, fields, expected):
    assert code(saved(kind), with_case(saved(kind), **fields)) == expected


@pytest.mark.parametrize(("accuracy", "expected"), [(0.8, 0), (0.752, 0), (0.74, 1), (0, 1)])
def test_accuracy_may_fall_by_one_point(accuracy, expected):
    def run(share):
        return with_case(saved("accuracy"), scores=lambda s: replace(s, accuracy_fraction=share))

    assert code(run(0.76), run(accuracy)) == expected
    assert code(run(0.76), with_case(run(accuracy), scores=None)) == 3


def load(failed, sent=40, kind="rejected", **fields):
    failures = (Failures(kind=kind, count=failed, example="HTTP 400"),) if failed else ()
    return with_case(LLM, failures=failures, completed_count=sent - failed, **fields)


@pytest.mark.parametrize("kind", ["rejected", "cut", "client"])
def test_more_failed_requests_are_a_regression(kind):
    result = compare(load(0), load(10, kind=kind))
    assert result.status == "fail"
    assert f"10 of 40 requests failed, against 0 of 40 before. One was {kind}" in said(result)
    assert code(load(0, 1000), load(1, 1000, kind)) == 1
    assert code(load(3, 100), load(3, 98, kind)) == 0


def test_a_server_that_counts_no_tokens_is_still_compared():
    old = load(0, output_tokens_per_s=None, input_tokens=None, output_token_s=None)
    assert code(old, old) == 0
    assert code(old, with_case(old, requests_per_s=times(0.5))) == 1
    old = with_case(old, output_chunks_per_s=100)
    assert code(old, with_case(old, output_chunks_per_s=50)) == 1


def test_rates_that_the_client_set_say_nothing_of_the_server():
    assert code(load(0, is_client_limited=True), load(0, is_client_limited=True)) == 3


def test_a_sweep_may_stop_sooner_past_its_knee():
    def run(*levels, sweep):
        cases = [replace(LLM.benchmarks[0], concurrency=n, is_knee=n == 2) for n in levels]
        return replace(LLM, benchmarks=cases, settings={"bench": {"llm": {"sweep": sweep}}})

    assert code(run(1, 2, 4, sweep=True), run(1, 2, sweep=True)) == 0
    assert code(run(1, 2, 4, sweep=False), run(1, 2, sweep=False)) == 3


def test_one_more_argument_does_not_hide_a_slow_job():
    new = with_feed(WATCH, name="python plain.py (and 6 arguments)")
    assert code(WATCH, new) == 0
    slow = with_feed(new, delivered_samples_per_s=WATCH.feed.delivered_samples_per_s / 4)
    assert code(WATCH, slow) == 1
    assert code(WATCH, with_feed(WATCH, name="python other.py")) == 3


@pytest.mark.parametrize("phase", ["checkpoint", "evaluation", "start-up"])
def test_a_job_that_got_slower_outside_its_steps_is_a_regression(phase):
    [rank] = WATCH.feed.ranks
    phases_s = rank.training.phases_s | {phase: 20 * rank.training.judged_s}
    ranks = (replace(rank, training=replace(rank.training, phases_s=phases_s)),)
    assert code(WATCH, with_feed(WATCH, ranks=ranks)) == 1


@pytest.mark.parametrize("exit_code", [1, -9])
def test_a_job_that_now_crashes_is_a_regression(exit_code):
    assert code(WATCH, with_feed(WATCH, exit_code=exit_code)) == 1


def test_a_fio_run_that_hung_is_no_pass():
    hung = replace(STORAGE, storage=STORAGE.storage[:1], complete=False)
    result = compare(STORAGE, with_finding(hung, "run.failed", "unknown"))
    assert (result.status, "did not finish: as planted." in said(result)) == ("unknown", True)


def test_a_sweep_of_readers_may_end_sooner_and_sample_other_files():
    def run(request_bytes, *readers):
        job = replace(STORAGE.storage[0], request_bytes=request_bytes)
        jobs = [replace(job, name=f"like-{count}", threads=count) for count in readers]
        sizes = FileSizes(path="/data", sampled_count=9, mean_bytes=1e5, p10_bytes=1, p90_bytes=9)
        return replace(
            STORAGE, storage=jobs, sweep=Sweep(sizes=sizes, jobs=tuple(j.name for j in jobs))
        )

    old, new = run(110_592, 1, 2, 4), run(114_688, 1, 2)
    assert (code(old, new), code(old, scaled(new, 0.1))) == (0, 1)


def test_a_failure_counts_in_any_of_the_new_runs(folders):
    name = STORAGE.storage[0].name
    failed = replace(STORAGE, storage=[StorageResult(name=name, complete=False, error="EIO")])
    failed = with_finding(failed, "storage.failed", "fail", name)
    assert folders([STORAGE], [failed, later(STORAGE, 60)]).status == "fail"


@pytest.mark.parametrize(("status", "expected"), [("fail", 1), ("unknown", 3), ("warn", 0)])
def test_any_new_finding_counts_and_an_old_one_does_not(status, expected):
    new = with_finding(AUDIT, "some.rule", status)
    assert (code(AUDIT, new), code(new, new)) == (expected, 0)


def test_an_old_trouble_does_not_excuse_a_figure_that_is_gone():
    old = with_finding(STORAGE, "some.rule", "unknown", STORAGE.storage[0].name)
    assert code(old, replace(old, storage=old.storage[1:])) == 3


def test_an_old_trouble_is_not_new_for_the_other_records_beside_it(folders):
    audit = with_finding(AUDIT, "gpu.none", "unknown")
    assert CODES[folders([audit, STORAGE, later(STORAGE, 60)], [audit, STORAGE]).status] == 0


def test_a_check_that_was_switched_off_is_no_pass():
    without = load_profile(audit={"checks": {"gpu-health": "off"}})
    assert code(judged(measured()), judged(measured(), without)) == 3


def test_a_folder_is_paired_like_with_like(folders):
    other = replace(STORAGE, settings=STORAGE.settings | {"job_s": 60})
    assert folders([AUDIT, other], [AUDIT, other]).status == "pass"
    result = folders([AUDIT, other], [scaled(AUDIT, 0.1), scaled(other, 0.1)])
    assert (result.status, "unlike" in changes(result).values()) == ("fail", False)
    assert len(changes(result)) == len(result.comparison.ratios)


def test_each_disk_is_compared_with_itself(folders):
    nfs = scaled(replace(STORAGE, volume=replace(STORAGE.volume, mount_point="/nfs")), 0.1)
    assert folders([STORAGE, nfs], [scaled(STORAGE, 0.1), scaled(nfs, 10)]).status == "fail"
    assert compare(STORAGE, nfs).status == "fail"


def test_what_iopath_chose_is_a_cause_and_what_was_asked_is_unlike():
    old = with_feed(saved("saturate"), cache="warm")
    rate = old.feed.delivered_samples_per_s
    new = with_feed(old, cache="cold", delivered_samples_per_s=rate / 10)
    result = compare(old, new)
    assert result.status == "fail"
    assert [one.name for one in result.comparison.differences] == ["cache"]
    assert code(old, replace(new, settings=new.settings | {"cache": "cold"})) == 3
    assert code(old, replace(old, settings=old.settings | {"cache": "warm"})) == 0


@pytest.mark.parametrize(("share", "expected"), [(0.75, 0), (0.54, 3), (0.5, 3), (0.1, 1)])
def test_a_virtual_disk_at_half_speed_is_no_pass(share, expected):
    assert code(AUDIT, scaled(AUDIT, share)) == expected


def test_a_cache_cannot_vouch_for_the_disk_behind_it():
    cached = replace(AUDIT, storage=[replace(one, from_memory=True) for one in AUDIT.storage])
    assert [code(AUDIT, scaled(cached, share)) for share in (3, 0.1)] == [3, 1]
    assert code(cached, cached) == 0
    fed = with_feed(saved("saturate"), bottleneck="none")
    assert code(fed, with_feed(fed, cache="warm", cold_reads="from-cache")) == 3


def test_each_host_of_saved_fio_output_is_compared_with_itself():
    def paste(**rates):
        jobs = [
            StorageResult(name="job", host=h, complete=True, read_iops=r) for h, r in rates.items()
        ]
        return replace(STORAGE, machine=None, volume=None, storage=jobs)

    assert [
        code(paste(a=900, b=100), new)
        for new in (paste(b=100, a=900), paste(a=100, b=900), paste(a=900))
    ] == [0, 1, 3]


def test_a_gpu_in_a_narrow_slot_hides_no_other():
    old = measured(tree=server(slow_gpu=(4, 4)))

    def copying(*rates):
        copies = (replace(c, bytes_per_s=r) for c, r in zip(old.pci.copies, rates, strict=True))
        return replace(old, pci=replace(old.pci, copies=tuple(copies)))

    assert code(copying(25e9, 6e9), copying(12e9, 6e9)) == 1


def test_one_bad_run_or_host_is_not_lost_in_the_mean(folders):
    chance = random.Random(0)
    old = [on_host(scaled(AUDIT, 1 + 2 * (n == 0), chance), f"n{n}") for n in range(8)]
    assert folders(old, [scaled(old[0], 1 / 3), *old[1:]]).status == "unknown"
    old = [on_host(record, "one") for record in old[1:]]
    assert folders(old, [scaled(old[0], 0.2), *old[1:]]).status == "unknown"


def test_copies_of_a_run_count_once(tmp_path):
    for name, record in (("old", AUDIT), ("new", scaled(AUDIT, 0.93))):
        folder = write_runs(tmp_path / name, [record, record])
        (folder / "packed.json.gz").write_bytes(gzip.compress(encode_record(record)))
    result = compare(tmp_path / "old", tmp_path / "new")
    assert (result.comparison.new.run_count, result.comparison.change) == (1, "within-noise")


def test_saved_output_that_was_read_three_times_counts_once(folders):
    read = replace(STORAGE, machine=None, volume=None, source="fio.json")
    old, new = ([later(scaled(read, share), n) for n in range(3)] for share in (1, 0.93))
    assert folders(old, new).comparison.change == "within-noise"


def test_a_device_that_is_gone_from_a_dump_or_a_container_is_a_regression():
    old, new = measured("pod-a"), measured("pod-b", server(drives=1))
    assert code(replace(old, machine=None), replace(new, machine=None)) == 1
    assert code(on_host(old, "pod-a", boot_id="1"), on_host(new, "pod-b", boot_id="1")) == 1


def test_a_dump_of_several_hosts_counts_the_devices_of_each(tmp_path):
    def dump(**gpus):
        text = "".join(
            f"{host}: {line}\n"
            for host, count in gpus.items()
            for line in lspci_text(
                [port((4, 16), Part("gpu", (4, 16))) for _ in range(count)]
            ).splitlines()
        )
        (tmp_path / "lspci.txt").write_text(text)
        return check_links(source=tmp_path / "lspci.txt")

    assert [code(dump(n1=2, n2=2), dump(n1=2, n2=count)) for count in (2, 1)] == [0, 1]


def test_the_command_exits_3_and_skips_its_own_earlier_result(cli, tmp_path):
    save_record(AUDIT, tmp_path / "old.json")
    write_runs(tmp_path / "new", [scaled(AUDIT, 0.5)])
    for _ in range(2):
        outcome = cli("compare", "old.json", "new", "--out", "new/result.json")
        assert (outcome.code, "2 runs" in outcome.stdout) == (3, False)
        assert outcome.stdout.startswith("INCONCLUSIVE  fio sequential-read: down 50%")


@pytest.mark.parametrize("seed", range(3))
def test_twenty_healthy_repeats_on_a_noisy_virtual_disk_pass(folders, seed):
    """On a real one, the fastest of 14 runs was 1.6 times the slowest, and p99 varied tenfold."""
    chance = random.Random(seed)

    def repeat(number):
        jobs = [scaled(AUDIT, chance.uniform(0.74, 1.26)).storage[n] for n in range(2)]
        tails = (replace(j.read_latency, p99_s=chance.uniform(0.003, 0.03)) for j in jobs)
        jobs = [replace(job, read_latency=tail) for job, tail in zip(jobs, tails, strict=True)]
        return later(replace(AUDIT, storage=jobs), 60 * number)

    runs = list(map(repeat, range(21)))
    assert {code(old, new) for old, new in pairwise(runs)} == {0}
    assert {code(runs[0], new) for new in runs} == {0}
    assert CODES[folders(runs[:10], runs[10:]).status] == 0


@pytest.mark.parametrize(("share", "expected"), [(0.8, 0), (0.6, 1)])
def test_many_repeats_on_one_side_show_the_noise(folders, share, expected):
    chance = random.Random(0)
    old = [later(scaled(AUDIT, 1, chance), 60 * n) for n in range(6)]
    assert CODES[folders(old, [scaled(AUDIT, share)]).status] == expected


@pytest.mark.parametrize(
    ("file_bytes", "share", "expected"), [(2**33, 1, 0), (2**33, 0.1, 1), (2**27, 1, 3)]
)
def test_a_higher_cap_on_a_large_fio_file_is_no_other_test(file_bytes, share, expected):
    old, new = (
        replace(STORAGE, settings=STORAGE.settings | {"file_bytes": size})
        for size in (2**30, file_bytes)
    )
    assert code(old, scaled(new, share)) == expected


def test_a_node_that_never_had_a_gpu_has_not_got_worse():
    assert code(AUDIT, with_finding(AUDIT, "node.no-gpu", "unknown", "GPUs")) == 0
    assert code(AUDIT, with_finding(AUDIT, "node.no-gpu", "fail", "GPUs")) == 1
    assert code(measured("a"), measured("b", server(gpus=0))) != 0


@pytest.mark.parametrize(
    ("device_name", "share", "expected"), [(None, 0.65, 0), (None, 0.5, 1), ("H100", 0.8, 1)]
)
def test_an_operator_varies_more_on_a_cpu(device_name, share, expected):
    old = with_case(saved("ops"), device_name=device_name, bound="memory", p10_s=None)
    assert code(old, with_case(old, bytes_per_s=times(share))) == expected


@pytest.mark.parametrize(
    ("arguments", "p10_s", "p90_s", "launch_s", "expected"),
    [
        ({"pageable": 1}, 0.058, 0.074, 0.063, 0),
        ({}, 0.058, 0.074, 5e-6, 1),
        ({}, 48e-6, 196e-6, 31e-6, 0),
        ({}, 72e-6, 76e-6, 31e-6, 1),
        ({}, 48e-4, 196e-4, 31e-6, 3),
    ],
    ids=["pageable", "pinned", "host-stalls", "slower-kernel", "unsteady-long-kernel"],
)
def test_what_the_host_adds_to_a_gpus_operator_is_noise(
    arguments, p10_s, p90_s, launch_s, expected
):
    """The first and third are from two healthy sweeps of one H200."""
    fields = {"device_name": "H200", "bound": "link", "arguments": arguments, "launch_s": launch_s}
    old = with_case(saved("ops"), **fields, p10_s=None)
    timing = {"p10_s": p10_s, "p90_s": p90_s, "latency_s": (p10_s + p90_s) / 2}
    assert code(old, with_case(old, bytes_per_s=times(0.7), **timing)) == expected


@pytest.mark.parametrize(("lag_s", "expected"), [(0.001, 1), (0.02, 0)])
def test_a_client_that_ran_late_is_not_a_slower_server(lag_s, expected):
    def run(first_s, loop_lag_s):
        first = Spread(mean=first_s, p50=first_s, p90=None, p99=None)
        client = Client(cpu_fraction=0.1, loop_lag_s=loop_lag_s)
        return load(0, first_token_s=first, client=client)

    assert code(run(0.03, 0.001), run(0.055, lag_s)) == expected


@pytest.mark.parametrize(
    ("consumer", "job_cores", "other_cores", "share", "expected"),
    [
        ("cpu", 0.05, 0, 0.8, 1),
        ("cpu", 0.05, 1, 0.8, 0),
        ("cpu", 1, 0, 0.8, 0),
        ("cpu", 1, 0, 0.7, 1),
        ("gpu", 1, 1, 0.8, 1),
    ],
)
def test_a_job_on_the_cpu_follows_its_cores(consumer, job_cores, other_cores, share, expected):
    evidence = Evidence(job_cores=job_cores, other_cores=other_cores)
    old = with_feed(WATCH, consumer=consumer, evidence=evidence, ranks=())
    new = with_feed(old, delivered_samples_per_s=share * old.feed.delivered_samples_per_s)
    assert code(old, new) == expected


@pytest.mark.parametrize(("spare", "share", "expected"), [(20, 0.5, 0), (20, 0.15, 1), (3, 0.5, 3)])
def test_a_virtual_disk_with_speed_to_spare_may_vary_under_a_loader(spare, share, expected):
    def run(times_delivered):
        feed = saved("saturate").feed
        rate = times_delivered * feed.delivered_samples_per_s
        stages = [replace(s, samples_per_s=rate) if s.name == "storage" else s for s in feed.stages]
        return with_feed(saved("saturate"), stages=stages)

    assert code(run(spare), run(spare * share)) == expected
