"""The diagnosis of real runs, most of them under a planted fault with a known answer."""

import re

import msgspec
import pytest
from msgspec.structs import replace

from benchmarks.rigs import fault_cases, watch_cases
from tests.pipeline.golden.cases import diagnosed, expected_summaries, saved_records, summary_of

RECORDS, EXPECTED = saved_records(), expected_summaries()
PLANTED = {
    **{case.name: (case.answer, case.host_cause) for case in fault_cases.CASES},
    **{case.name: (case.answer, case.finding) for case in watch_cases.CASES},
}


@pytest.mark.parametrize("name", EXPECTED | RECORDS)
def test_the_conclusions_are_the_expected_ones(name):
    feed, findings, _ = diagnosed(RECORDS[name])
    assert summary_of(feed, findings) == EXPECTED[name]


@pytest.mark.parametrize("name", [name for name in RECORDS if name in PLANTED])
def test_a_planted_fault_is_named(name):
    feed, findings, _ = diagnosed(RECORDS[name])
    bottleneck, finding = PLANTED[name]
    assert feed.bottleneck == bottleneck
    assert finding in (None, *(one.id for one in findings))


@pytest.mark.parametrize("name", RECORDS)
def test_a_second_diagnosis_changes_nothing(name):
    first = diagnosed(RECORDS[name])
    assert diagnosed(replace(RECORDS[name], feed=first.feed)) == first


def test_the_measurements_hold_no_conclusion_to_echo():
    for record in RECORDS.values():
        feed = record.feed
        assert (feed.starved_fraction, feed.bottleneck, feed.fixes) == (None, "unknown", ())
        assert not record.findings


def test_the_measurements_name_no_real_host_or_private_folder():
    for record in RECORDS.values():
        machine = record.machine
        assert (machine.hostname, machine.hardware_id, machine.boot_id) == ("node1", None, None)
        assert not re.search(rb"/(work|tmp|root|home)/", msgspec.json.encode(record))


@pytest.mark.parametrize("name", ["torch read_s=0.005", "workload sleeping workers"])
def test_a_run_that_stops_after_any_trial_has_the_right_bottleneck_or_none_yet(name):
    record, whole = RECORDS[name], diagnosed(RECORDS[name]).feed
    for count in range(len(whole.trials)):
        feed = replace(record.feed, trials=whole.trials[:count])
        so_far = diagnosed(replace(record, feed=feed)).feed
        has_both_rates = bool(feed.trial("ceiling") and feed.trial("delivered"))
        assert so_far.starved_fraction == (whole.starved_fraction if has_both_rates else None)
        assert so_far.bottleneck in ("unknown", whole.bottleneck)
