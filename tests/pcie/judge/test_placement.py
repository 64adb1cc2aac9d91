import pytest

from benchmarks.rigs.pci import Part, findings, judge_text, lspci_text, port, switch


def shared_switch(**port_details):
    gpu, drive = Part("gpu", (4, 16), (1, 16)), Part("nvme", (4, 4))
    return port((4, 16), switch((4, 16), port((4, 16), gpu, **port_details), port((4, 4), drive)))


@pytest.fixture
def advice(tmp_path):
    def judge(name, *roots):
        record = judge_text(lspci_text(roots), tmp_path)
        assert record.status == "pass"
        return findings(record, f"topology.{name}")

    return judge


def test_a_shared_uplink_is_reported_with_its_ratio_under_load(advice):
    [finding] = advice("shared-uplink", shared_switch())
    assert "1 GPU and 1 NVMe drive share a Gen4 x16 uplink, at 1.2:1" in finding.message


def test_nested_switches_over_the_same_devices_are_reported_once(advice):
    assert len(advice("shared-uplink", port((4, 16), switch((4, 16), shared_switch())))) == 1


def test_separate_root_ports_share_nothing(advice):
    roots = port((4, 16), Part("gpu", (4, 16))), port((4, 4), Part("nvme", (4, 4)))
    assert not advice("shared-uplink", *roots)


@pytest.mark.parametrize(("drive_nodes", "expected"), [([0], 1), ([1], 0), ([0, 1], 0), ([], 0)])
def test_a_gpu_with_no_drive_on_its_node_is_named(advice, drive_nodes, expected):
    drives = [port((4, 4), Part("nvme", (4, 4), numa=node)) for node in drive_nodes]
    assert len(advice("numa", port((4, 16), Part("gpu", (4, 16), numa=1)), *drives)) == expected


def test_acs_matters_only_between_peers_under_a_switch(advice):
    assert advice("acs-redirect", shared_switch(acs=True))
    assert not advice("acs-redirect", shared_switch())
    assert not advice("acs-redirect", port((4, 16), Part("gpu", (4, 16)), acs=True))


def test_payload_sizes_in_use_are_compared_across_a_link(advice):
    [finding] = advice("payload-mismatch", shared_switch(payload=128))
    assert "256 bytes and its port's to 128" in finding.message
    assert not advice("payload-mismatch", shared_switch())
