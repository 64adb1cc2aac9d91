import pytest

from benchmarks.rigs.pci import Part, findings, judge_text, link_of, lspci_text, port, switch

GEN4_X16 = 31_507_692_308


@pytest.fixture
def judge(tmp_path):
    return lambda *roots, **options: judge_text(lspci_text(roots), tmp_path, **options)


@pytest.mark.parametrize(
    ("kind", "capable", "current", "slot", "verdict", "status"),
    [
        ("gpu", (4, 16), (4, 16), (4, 16), "ok", "pass"),
        ("gpu", (4, 16), (4, 16), (5, 16), "ok", "pass"),
        ("gpu", (6, 16), (6, 16), (6, 16), "ok", "pass"),
        ("gpu", (4, 16), (1, 16), (4, 16), "idle", "pass"),
        ("gpu", (4, 16), (1, 8), (4, 16), "degraded", "fail"),
        ("gpu", (4, 16), (1, 8), (4, 8), "slot-limited", "warn"),
        ("gpu", (4, 16), (3, 4), (3, 8), "degraded", "fail"),
        ("nvme", (4, 4), (1, 4), (4, 4), "degraded", "fail"),
        ("nvme", (4, 4), (3, 4), (3, 4), "slot-limited", "warn"),
        ("nvme", (4, 4), (4, 4), (4, 16), "ok", "pass"),
        ("nic", (4, 16), (3, 16), (4, 16), "degraded", "fail"),
        ("nic", (2, 2), (2, 1), (3, 2), "degraded", "pass"),
        ("bmc", (2, 1), (1, 1), (3, 1), "degraded", "pass"),
        ("nic", (4, 16), (0, 0), (4, 16), "no-link", "unknown"),
        ("gpu", (4, 16), (1, 0), (4, 16), "unknown", "unknown"),
        ("usb", (4, 16), (1, 0), (4, 16), "no-link", "unknown"),
        ("nic", (2, 32), (2, 32), (2, 32), "no-link", "unknown"),  # a hypervisor's own device
        ("amd-gpu", (4, 16), (4, 16), (4, 32), "unknown", "unknown"),  # its switch is out of sight
        ("arc", (1, 1), (1, 1), (4, 32), "unknown", "unknown"),
        ("gpu", (4, 16), (4, 8), (4, 32), "unknown", "unknown"),  # a hypervisor's port
        ("gpu", (4, 16), (1, 16), (4, 32), "idle", "pass"),
        ("gpu", (4, 16), (4, 16), (1, 1), "ok", "pass"),
        ("gpu", (0, 16), (0, 16), (0, 16), "unknown", "unknown"),  # Gen5 under an old pciutils
        ("amd-gpu", (4, 16), (1, 1), (4, 16), "unknown", "unknown"),
    ],
)
def test_a_link_is_judged_by_its_lesser_end(judge, kind, capable, current, slot, verdict, status):
    device = Part(kind, capable, current)
    record = judge(port(slot, device))
    assert (link_of(record, device).verdict, record.status) == (verdict, status)


@pytest.mark.parametrize(
    ("generation", "gigabytes_per_lane"),
    [(1, 0.25), (2, 0.5), (3, 0.985), (4, 1.969), (5, 3.938), (6, 7.563)],
)
def test_bandwidth_allows_for_each_line_code(judge, generation, gigabytes_per_lane):
    drive = Part("nvme", (generation, 4))
    usable = link_of(judge(port((6, 4), drive)), drive).path_bytes_per_s
    assert usable == pytest.approx(4e9 * gigabytes_per_lane, rel=1e-3)


def test_an_idle_gpu_has_the_bandwidth_that_it_will_have_under_load(judge):
    gpu = Part("gpu", (4, 16), (1, 16))
    record = judge(port((4, 16), gpu))
    assert link_of(record, gpu).path_bytes_per_s == GEN4_X16
    assert "recheck under load" in findings(record, "link.idle")[0].fix


def test_a_degraded_uplink_fails_the_sound_gpu_below_it(judge):
    gpu, drive = Part("gpu", (4, 16)), Part("nvme", (3, 4))
    uplink = switch((4, 16), port((4, 16), gpu), port((4, 4), drive), current=(4, 4))
    record = judge(port((4, 16), uplink))
    link = link_of(record, gpu)
    assert (link.verdict, link.status, link.limited_by) == (
        "upstream-limited",
        "fail",
        uplink.address,
    )
    assert link.path_bytes_per_s == GEN4_X16 / 4
    assert link_of(record, drive).verdict == "ok"
    [culprit] = findings(record, "link.degraded")
    assert (culprit.subject, culprit.status) == (f"switch {uplink.address}", "fail")


def test_an_uplink_that_is_narrow_by_design_only_warns(judge):
    gpu = Part("gpu", (4, 16))
    record = judge(port((4, 16), switch((4, 8), port((4, 16), gpu))))
    assert (link_of(record, gpu).verdict, record.status) == ("upstream-limited", "warn")


def test_a_chipset_with_four_of_its_eight_lanes_wired_is_no_fault(judge):
    drive = Part("nvme", (4, 4))
    record = judge(port((3, 8), switch((4, 8), port((4, 4), drive), current=(3, 4), kind="x570")))
    assert (link_of(record, drive).verdict, record.status) == ("upstream-limited", "warn")


@pytest.mark.parametrize(("drives", "status"), [(1, "pass"), (8, "warn")])
def test_a_degraded_uplink_counts_when_it_holds_drives_back_together(judge, drives, status):
    ports = [port((4, 4), Part("nvme", (4, 4))) for _ in range(drives)]
    assert judge(port((4, 16), switch((4, 16), *ports, current=(4, 4)))).status == status


def test_an_unreadable_uplink_leaves_the_bandwidth_unknown(judge):
    gpu = Part("gpu", (4, 16))
    record = judge(port((4, 16), switch((4, 16), port((4, 16), gpu), current=(0, 16))))
    assert (link_of(record, gpu).path_bytes_per_s, record.status) == (None, "warn")


def test_a_trained_port_with_nothing_behind_it_is_named(judge):
    empty, abandoned = port((4, 16)), port((4, 16))
    abandoned.current = (4, 16)
    record = judge(empty, abandoned, port((4, 4), Part("nvme", (4, 4))))
    assert [one.subject for one in findings(record, "link.no-device")] == [
        f"port {abandoned.address}"
    ]


def test_a_dead_nic_is_named(judge):
    nic = Part("nic", (5, 16), dead=True)
    record = judge(port((5, 16), nic), port((4, 4), Part("nvme", (4, 4))))
    assert record.status == "warn"
    assert findings(record, "link.unknown")[0].subject == f"NIC {nic.address}"


def test_a_pinned_gpu_that_also_idles_has_the_bandwidth_of_its_pin(judge):
    gpu = Part("gpu", (5, 16), (1, 16))
    assert link_of(judge(port((5, 16), gpu, target=4)), gpu).path_bytes_per_s == GEN4_X16


def test_a_target_speed_on_the_port_is_not_mistaken_for_idling(judge):
    gpu = Part("gpu", (4, 16), (1, 16))
    record = judge(port((4, 16), gpu, target=1))
    assert link_of(record, gpu).verdict == "degraded"
    assert "target speed set to 2.5 GT/s" in findings(record, "link.degraded")[0].fix


def test_a_gpu_that_may_not_change_speed_is_stuck_and_such_a_port_is_only_suspect(judge):
    frozen, suspect = (
        Part("gpu", (5, 16), (2, 16), speed_disabled=True),
        Part("gpu", (5, 16), (2, 16)),
    )
    record = judge(port((5, 16), frozen), port((5, 16), suspect, speed_disabled=True))
    assert [link_of(record, gpu).verdict for gpu in (frozen, suspect)] == ["degraded", "idle"]
    assert [one.subject for one in findings(record, "link.speed-lock")] == [
        f"GPU {suspect.address}"
    ]


def test_a_card_that_lowers_its_capability_to_the_slot_is_still_slot_limited(judge):
    gpu = Part("gpu", (3, 16), supported=4)
    link = link_of(judge(port((3, 16), gpu)), gpu)
    assert (link.verdict, link.capable.gts) == ("slot-limited", 16)


@pytest.mark.parametrize(
    ("kind", "bridge", "uplink", "inner"),
    [
        ("amd-gpu", "amd-bridge", "amd-bridge", (4, 16)),
        ("amd-gpu", "amd-bridge", "amd-uplink", (4, 16)),
        ("arc", "arc-bridge", "arc-bridge", (1, 1)),
    ],
)
def test_a_card_with_its_own_switch_is_judged_at_the_slot(judge, kind, bridge, uplink, inner):
    gpu = Part(kind, inner)
    card = switch((4, 16), port(inner, gpu, kind=bridge), kind=uplink)
    link = link_of(judge(port((3, 8), card)), gpu)
    assert (link.verdict, str(link.current)) == ("slot-limited", "Gen3 x8")
    assert link.path_bytes_per_s == GEN4_X16 / 4


def test_functions_share_the_verdict_of_function_zero(judge):
    first, second = Part("nic", (4, 8)), Part("nic", (4, 16), (4, 8))
    record = judge(port((4, 16), first, second))
    assert [link_of(record, one).verdict for one in (first, second)] == ["ok", "ok"]


def test_a_tunnel_gives_no_bandwidth_figure(judge):
    drive = Part("nvme", (3, 4), (1, 4))
    link = link_of(judge(port((1, 4), drive, kind="thunderbolt")), drive)
    assert (link.verdict, link.path_bytes_per_s) == ("ok", None)


def test_a_gpu_off_the_bus_is_unknown_and_never_a_pass(judge):
    gpu = Part("gpu", (4, 16), dead=True)
    record = judge(port((4, 16), gpu), port((4, 4), Part("nvme", (4, 4))))
    assert (link_of(record, gpu).verdict, record.status) == ("unknown", "unknown")
    assert "dropped off the bus" in findings(record, "link.unknown")[0].message


@pytest.mark.parametrize(("width", "verdict"), [(2, "slot-limited"), (1, "degraded")])
def test_a_profile_can_say_how_many_lanes_are_wired(judge, tmp_path, width, verdict):
    profile = tmp_path / "board.toml"
    profile.write_text('[links.wired_lanes]\n"01:00.0" = 2\n')
    drive = Part("nvme", (4, 4), (4, width))
    assert link_of(judge(port((4, 4), drive), profile=profile), drive).verdict == verdict
