"""From the words of a command line to what the command's function is given."""

from operator import attrgetter

import pytest

from iopath_bench.cli.commands import COMMANDS
from tests.support.in_process import options_of, parsed


@pytest.mark.parametrize("group", [(), ("bench",)])
def test_no_command_is_cut_off_in_the_list(cli, group):
    listed = cli(*group, "--help").stdout.partition("Commands:")[2]
    assert "train" in listed or "saturate" in listed
    assert "..." not in listed


@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        ("saturate", "--model NAME The model to train. [default: resnet50]"),
        ("saturate", "--cache auto|cold|warm"),
        ("storage", "--checkpoint-size SIZE The checkpoint to estimate. [default: 100 GB]"),
        ("bench infer", "[default: 1,8,32]"),
        ("bench scaling", "--recovery / --no-recovery"),
        ("audit", "--skip CHECK,… Leave out devices, links,"),
    ],
)
def test_help_gives_the_declared_meaning_and_default(cli, name, phrase):
    assert phrase in " ".join(cli(*name.split(), "--help").stdout.split())


@pytest.mark.parametrize("name", COMMANDS)
def test_a_flag_that_is_not_given_leaves_the_profile_alone(name):
    needed = {"report": ["a"], "compare": ["a", "b"], "fleet": ["a"]}.get(name, [])
    assert len(parsed([*name.split(), *needed])[1]) == len(needed)


@pytest.mark.parametrize(
    ("line", "setting", "value"),
    [
        ("saturate --workers 0", "saturate.workers", 0),
        ("saturate --data s3://bucket/set", "saturate.data", "s3://bucket/set"),
        ("check-links --watch 5m", "links.watch_s", 300),
        ("storage --checkpoint-size 1.5TiB", "storage.checkpoint_bytes", 1.5 * 2**40),
        ("audit --write", "storage.write", True),
        ("audit --profile 8x-h100 --profile quick", "audit.expect.ecc", True),
        ("audit --profile 8x-h100 --profile quick", "audit.time_limit_s", 18),
        ("suite --price .5", "bench.price", 0.5),
        ("bench infer --resolution 64,96 --input-size 32", "bench.infer.input_sizes", (64, 96, 32)),
        ("bench infer --lock-clocks 1500", "bench.lock_clocks_hz", 1.5e9),
        ("bench max-batch --model vit-b-16", "bench.max_batch.models", ("vit-b-16",)),
        ("bench train --compile", "bench.train.compiled", (False, True)),
        ("bench train --model=", "bench.train.models", ()),  # as from an unset shell variable
        ("bench train --no-input-path", "bench.input_path", False),
        ("bench train --data here", "bench.accuracy.data", None),
        ("bench accuracy --data here", "bench.accuracy.data", "here"),
        ("bench ops --workload a,b.json", "bench.ops.workloads", ("a,b.json",)),
        ("bench llm --llm-api openai --mean-input-tokens 7", "bench.llm.input_tokens", 7),
        ("bench llm --goodput ttft=2s,tpot=100ms", "bench.llm.goodput_s", {"ttft": 2, "tpot": 0.1}),
    ],
)
def test_a_flag_reaches_its_setting(line, setting, value):
    assert attrgetter(setting)(options_of(line.split()).profile) == value


@pytest.mark.parametrize(
    ("line", "phrase"),
    [
        ("saturate --workers many", '--workers: "many" is not a whole number'),
        ("saturate --workers -1", "--workers: expected int >= 0"),
        ("saturate --cache clod", "did you mean cold?"),
        ("watch --pid 0", "--pid: expected int >= 1"),
        ("watch --duration 0", "is not a duration"),
        ("audit --skip storag", "did you mean storage?"),
        ("bench infer --batch-size 1,x", '--batch-size: "x" is not a whole number'),
        ("bench accuracy --tiers edge", "NAME=VALUE"),
        ("bench llm --llm-api anthropic", "Known: openai"),
        ("bench llm --goodput first=1s", "--goodput"),
        pytest.param(f"bench llm --additional-sampling-params {'[' * 50_000}", "JSON", id="deep"),
    ],
)
def test_a_bad_value_is_named_with_its_flag(cli, line, phrase):
    cli(*line.split()).assert_error(2, phrase)


@pytest.mark.parametrize(
    "line",
    [
        "check-links --from a --from=b",
        "audit --baseline a --baseline b",
        "audit --scratch a --scratch b",
        "saturate --model a --model b",
        "saturate --data a --data b",
        "watch --trace a --trace b",
        "watch --pid 1 --pid 2",
        "bench llm --goodput ttft=1s --goodput e2e=2s",
    ],
)
def test_a_second_input_or_output_is_refused(cli, line):
    outcome = cli(*line.split())
    assert (outcome.code, "more than once" in outcome.stderr) == (2, True)


def test_a_setting_that_is_overridden_is_named(capsys):
    options = options_of(
        ["saturate", "--emulate=100", "--workers=1", "--workers=1", "--emulate=h100"]
    )
    assert options.given == {"emulate": "h100", "workers": 1}
    [note] = capsys.readouterr().err.splitlines()
    assert "--emulate was given more than once" in note


def test_a_jobs_own_flags_are_not_iopaths():
    options = options_of(["watch", "--pid=1", "--pid=1", "--brief", "--brief", "job", "--pid=2"])
    assert (options.pid, list(options.command)) == (1, ["job", "--pid=2"])


def test_a_usage_error_does_not_echo_a_secret(cli):
    outcome = cli("bench", "llm", "http://localhost:1/sk-123456789/v1")
    assert (outcome.code, "(http://localhost:1)" in outcome.stderr) == (2, True)
