"""The codes are from https://docs.nvidia.com/deploy/xid-errors/analyzing-xid-catalog.html."""

import pytest
from msgspec.structs import replace

from iopath_bench.system.gpu.error_log import error_findings, parse_errors
from iopath_bench.system.record.gpu import Xid
from tests.support.nodes import judged, measured


def audit_status(code):
    audit = measured()
    xid = Xid(address="0000:01:00.0", code=code, count=1, latest_age_s=60)
    audit.gpu_driver = replace(audit.gpu_driver, xids=(xid,))
    return judged(audit).status


def statuses(*details):
    text = "".join(f"[ 12.5] NVRM: Xid (PCI:0000:3b:00): {detail}\n" for detail in details)
    return [finding.status for finding in error_findings(parse_errors(text))]


@pytest.mark.parametrize("code", [46, 109, 110, 136, 155, 156, 158])
def test_an_xid_that_needs_a_reset_fails(code):
    assert audit_status(code) == "fail"


@pytest.mark.parametrize("code", [63, 93, 106, 107, 121, 137, 141])
def test_an_xid_that_the_catalog_ignores_passes(code):
    assert audit_status(code) == "pass"


@pytest.mark.parametrize("code", range(144, 151))
def test_an_nvlink_xid_fails_only_if_its_line_says_fatal(code):
    fatal = f"{code}, NETIR_LINK_EVT  Fatal   XC0 i0 Link 03 (0x11 0x0)"
    nonfatal = f"{code}, pid=7, name=Fatal, RLW_RXPIPE Nonfatal XC1 i0 Link 12 (0x6 0x1)"
    assert statuses(fatal, nonfatal) == ["fail", "pass"]
    assert statuses(f"{code}, cut sh") == ["warn"]


def test_a_recovery_action_fails_until_the_driver_withdraws_it():
    asked = "154, GPU recovery action changed from 0x0 (None) to 0x3 (Drain P2P)"
    withdrawn = "154, GPU recovery action changed from 0x3 (Drain P2P) to 0x0 (None)"
    assert statuses(asked) == ["fail"]
    assert statuses(asked, withdrawn) == ["pass"]
    assert "fail" in statuses(asked, withdrawn, asked)


def test_a_saved_log_is_read_whatever_stands_before_its_lines():
    text = (
        "Mar  3 10:00:01 n1 kernel: NVRM: Xid (PCI:0000:3B:00): 79, pid=7, name=secret, fell\r\n"
        "[  966.503025] NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus.\n"
        "NVRM: Xid (0000:01:00): 31, Ch 0000000b\n"
        "NVRM: Xid (PCI:0008:01:00 GPU-I:05): 94, Contained\n"
        "NVRM: Xid (PCI:0000:02:00): 11"  # cut off: it may have been 119
    )
    findings = list(error_findings(parse_errors(text)))
    assert [(one.subject, one.status) for one in findings] == [
        ("GPU 0000:01:00.0", "pass"),
        ("GPU 0000:3b:00.0", "fail"),
        ("GPU 0008:01:00.0", "warn"),
    ]
    assert findings[1].message == "Xid 79 (it fell off the bus), in 2 lines of the saved log."
