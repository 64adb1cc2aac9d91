"""What a bad link or a slow rank costs."""

import pytest
from msgspec.structs import replace

from iopath_bench.pcie.record import DeviceLink
from iopath_bench.system.record.pci import Link
from tests.support.feeds import judged, probes, stages, trial, volume
from tests.support.watched import Judged, rank, sampled, training, workload


def degraded(kind):
    return DeviceLink(
        address="0000:01:00.0",
        name="",
        kind=kind,
        essential=True,
        verdict="degraded",
        status="fail",
        capable=Link(16, 16),
        path_bytes_per_s=2e9,
    )


def link_findings(found):
    return [name.removeprefix("feed.link-") for name in found.findings if "link" in name]


@pytest.mark.parametrize(
    ("delivered", "copy", "verdict"), [(2000, 40_000, "harmless"), (1000, 1333, "costs")]
)
def test_a_gpus_degraded_link_is_said_to_cost_samples_or_not(delivered, copy, verdict):
    trials, link = (*stages(delivered), trial("copy", copy)), degraded("gpu")
    alike = {"gpu_address": link.address, "links": [link]}
    function = workload(sampled(0.5, running=delivered * 0.008), trials=trials, **alike)
    for found in (judged(*trials, **alike), function):
        assert link_findings(found) == [verdict]
        assert found.fixes["faster-link"].helps == (verdict == "costs")


def test_a_link_is_not_called_harmless_to_a_starved_job_whose_copy_was_not_timed():
    link = degraded("gpu")
    found = workload(
        sampled(0.5, running=16), trials=stages(), gpu_address=link.address, links=[link]
    )
    assert (link_findings(found), "faster-link" in found.fixes) == ([], False)


@pytest.mark.parametrize(("capacity", "verdict"), [(55e6, "costs"), (2e9, "harmless")])
def test_a_drives_degraded_link_costs_samples_if_the_reads_fill_it(capacity, verdict):
    trials = (*stages(500, 500), *probes(500, 500, 9000))
    found = judged(*trials, volume=volume(link_bytes_per_s=capacity), links=[degraded("nvme")])
    assert link_findings(found) == [verdict]


def test_the_slowest_rank_is_named_with_what_it_would_cost_in_step():
    delivered = replace(trial("delivered", 2500), rank_samples_per_s=(1000, 500, 1000))
    trials, fast, slow = (trial("ceiling", 4000), delivered), 100_000, 50_000
    watched = Judged(*(rank(training(samples=count)) for count in (fast, slow, fast)))
    for found in (judged(*trials, rank_count=3), workload(trials=trials), watched):
        finding = found.findings["feed.straggler"]
        assert (finding.subject, "1,500 in all" in finding.message) == ("rank 1", True)


def test_of_ranks_in_lockstep_the_one_that_waits_is_named_and_no_fix_is_predicted_from_it():
    job = Judged(sampled(0.01, workers=4), sampled(0.5, workers=4))
    assert (job.findings["feed.straggler"].subject, job.fixes) == ("rank 1", {})


def test_a_link_is_never_harmless_to_a_job_that_the_copy_limits():
    link = replace(degraded("gpu"), path_bytes_per_s=28e9)
    found = judged(*stages(1000), trial("copy", 2600), gpu_address=link.address, links=[link])
    assert (found.feed.bottleneck, found.fixes["faster-link"].helps) == ("transfer", False)
    assert link_findings(found) == ["costs"]
