"""However whole output is prefixed, grepped, cut and joined, nothing untrue is read from it."""

import json
import random
import re
from functools import cache

import pytest
from msgspec.structs import replace

from iopath_bench import InputError
from iopath_bench.storage.measure.fio.output import parse_fio_output
from tests.support.fio_runs import FAILED, HEALTHY, fio_runs

RATES = ("read_bytes_per_s", "read_iops", "write_bytes_per_s", "write_iops")
FORMATS = ("normal", "json", "terse", "all")
PREFIXES = (
    "{host}: ",
    "> {host}: ",
    "[pod/{host}/fio] ",
    "2025-03-04T09:12:40.123456789Z {host}: ",
    "Mar  4 09:12:40 {host} fio[812]: ",
)
GREPS = {
    "normal": (
        "IOPS=",
        "READ:|WRITE:",
        "IOPS=|READ:|WRITE:",
        "groupid|IOPS=",
        "groupid|READ:|WRITE:",
        "rw=|IOPS=",
        "rw=|Starting|groupid|IOPS=|Run status|READ:|WRITE:",
        "Run status|READ:|WRITE:",
        "read:",
        "write:|WRITE:",
        "READ:",
        "IOPS=|percentiles|99.00th",
        "sync",
        "^(?!.*lat)",
        r"\S",
    ),
    "json": (
        '"(jobname|read|write|trim|bw|iops)"',
        '"(read|write|trim|bw_bytes)" :',
        '"(jobname|error|write|iops)" :',
        '"iops"',
        r'^(?!.*"\d)',
    ),
    "terse": ("^3;", "first|out|clones"),
}
SHOWS_A_RATE = re.compile(r"(?:BW|bw)=[\d.]+\w+/s")
SHOWS_FAILURE = re.compile(r'terminating on signal 2|err= ?5\b|"error" : 5,|;short;0;5;')


def read(text):
    return parse_fio_output(text, "paste")


def figures(result):
    latencies = (result.read_latency, result.write_latency, result.sync_latency)
    return [*(getattr(result, name) for name in RATES), *(one and one.p99_s for one in latencies)]


@cache
def groups_of(name):
    return read(fio_runs()[name]["json"])


@cache
def jobs_alone(name):
    document = json.loads(re.search(r"(?s)\{.*", fio_runs()[name]["json"])[0])
    for job in document["jobs"]:
        job["read"]["bw_agg"] = job["write"]["bw_agg"] = 100  # as if it had been the whole group
    return [read(json.dumps(document | {"jobs": [job]}))[0] for job in document["jobs"]]


def is_part_of(result, whole):
    """Text has three digits, and whole IOPS and microseconds."""
    pairs = zip(figures(result), figures(whole), [0, 3, 0, 3, 1e-6, 1e-6, 1e-6], strict=True)
    return all(
        shown is None or (true is not None and shown == pytest.approx(true, rel=0.02, abs=slack))
        for shown, true, slack in pairs
    )


def claims(result):
    if "a write total (so writes count as 0)" in result.missing:
        result = replace(result, write_bytes_per_s=None)
    if "a read total (so reads count as 0)" in result.missing:
        result = replace(result, read_bytes_per_s=None)
    if "whether its reads and writes are of one job" not in result.missing:
        return [result]
    no_writes = {"write_bytes_per_s": None, "write_iops": None, "write_latency": None}
    no_reads = {"read_bytes_per_s": None, "read_iops": None, "read_latency": None}
    return [replace(result, **no_writes), replace(result, **no_reads)]


def trimmed(rng, text, form):
    lines = text.splitlines(keepends=True)
    begin, end = sorted(rng.sample(range(len(lines) + 1), 2))
    pattern = rng.choice(GREPS.get(form) or GREPS["normal"])
    return rng.choice(
        [
            "".join(line for line in lines if re.search(pattern, line)),
            "".join(lines[begin:]),
            "".join(lines[:end]),
            "".join(lines[begin:end]),
            "".join([*lines[:begin], rng.choice(["...\n", "[...]\n", "<snip>\n"]), *lines[end:]]),
            text[: rng.randrange(len(text))],
        ]
    )


def prefixed(rng, text, host):
    prefix = rng.choice(PREFIXES).format(host=host)
    return "".join(prefix + line for line in text.splitlines(keepends=True))


def check_trimmed(rng):
    names = rng.sample(list(HEALTHY), rng.choice([1, 1, 2]))
    forms = [rng.choice(FORMATS) for _ in names]
    parts = [trimmed(rng, fio_runs()[n][form], form) for n, form in zip(names, forms, strict=True)]
    if rng.random() < 0.3:
        parts = [prefixed(rng, part, f"node{at}") for at, part in enumerate(parts)]
    text = "\n\nAnd then this:\n\n".join(parts)
    try:
        results = read(text)
    except InputError:
        assert not SHOWS_A_RATE.search(text), text
        return 0
    return check_results(results, names, text)


def check_results(results, names, text):
    wholes = [result for name in names for result in groups_of(name)]
    alone = [result for name in names for result in jobs_alone(name)]
    for result in results:
        assert result.error is None, text
        assert result.complete or result.missing, text
        # A whole terse line has no sign of other jobs that moved data only the other way.
        is_terse_half = result.name in ("in", "out") and ";fio-" in text
        may_be_alone = is_terse_half or "whether more jobs ran with it" in result.missing
        truths = wholes + alone if may_be_alone else wholes
        for claim in claims(result):
            assert any(is_part_of(claim, truth) for truth in truths), text
    return sum(result.complete for result in results)


def test_a_trimmed_healthy_run_gives_a_part_of_its_result_or_says_what_is_missing():
    rng = random.Random(0)
    assert sum(check_trimmed(rng) for _ in range(400)) > 300


def test_lines_cut_out_with_no_mark_give_no_other_number():
    rng, complete = random.Random(3), 0
    for _ in range(400):
        name, form = rng.choice(list(HEALTHY)), rng.choice(["normal", "json"])
        lines = fio_runs()[name][form].splitlines(keepends=True)
        begin, end = sorted(rng.sample(range(1, len(lines)), 2))
        text = "".join(lines[:begin] + lines[end:])
        try:
            results = read(text)
        except InputError:
            assert not SHOWS_A_RATE.search(text), text
            continue
        if not is_a_whole_run_of_one_job(name, text):
            complete += check_results(results, [name], text)
    assert complete > 250


def is_a_whole_run_of_one_job(name, text):
    """Of a reader and a writer, one can go without trace: the other has all of its direction."""

    def keys(text):
        return re.findall(r'"(.*)" :', text)

    document = json.loads(fio_runs()["pair"]["json"])
    alone = (json.dumps(document | {"jobs": [job]}, indent=2) for job in document["jobs"])
    return name == "pair" and keys(text) in [keys(one.replace('": ', '" : ')) for one in alone]


def test_a_cut_inside_a_figure_gives_no_other_number():
    """Random cuts seldom fall there."""
    text, [whole] = fio_runs()["mixed"]["normal"], groups_of("mixed")
    lines = list(re.finditer(r"(?:read|write): IOPS=.*|(?:READ|WRITE): bw=.{30}", text))
    assert len(lines) == 4
    for end in (end for line in lines for end in range(*line.span())):
        [result] = read(text[:end])
        assert (result.error, is_part_of(result, whole)) == (None, True), text[:end]


def test_a_trimmed_failure_still_fails_wherever_a_sign_of_it_is_left():
    rng, failures = random.Random(1), 0
    for _ in range(200):
        form = rng.choice(FORMATS)
        text = trimmed(rng, fio_runs()[rng.choice(list(FAILED))][form], form)
        if SHOWS_FAILURE.search(text):
            results = read(prefixed(rng, text, "node1") if rng.random() < 0.3 else text)
            assert any(one.error for one in results), text
            assert not any(one.complete for one in results), text
            failures += 1
    assert failures > 60


def test_joined_runs_are_each_read_as_they_are_alone():
    rng = random.Random(2)
    for _ in range(30):
        texts = [fio_runs()[name][rng.choice(FORMATS)] for name in rng.sample(list(fio_runs()), 3)]
        if rng.random() < 0.5:  # without their banners
            texts = [
                re.sub(r"(?m)^(.*\(g=\d.*|\.\.\.|fio-\d.*|Starting.*)\n", "", t) for t in texts
            ]
        hosts = rng.choice([[None] * 3, ["node1", "node2", "node3"]])
        pairs = list(zip(texts, hosts, strict=True))
        joined = "".join(prefixed(rng, text, host) if host else text for text, host in pairs)
        expected = [replace(one, host=host) for text, host in pairs for one in read(text)]
        found = [(one.host, one.name, one.error, figures(one)) for one in read(joined)]
        assert found == [(one.host, one.name, one.error, figures(one)) for one in expected]
