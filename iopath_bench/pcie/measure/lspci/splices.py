"""Finds where a device's own lines end, and those of one that lost its first line begin."""

import re

# What people and grep leave where they take lines out.
SNIP = re.compile(r"\n[ \t]*+(?:[\[(<]? ?(?:\.\.\.+|…|snip\w*) ?[\])>]?|--)[ \t]*+(?=\n|\Z)", re.I)
_ONCE_FOR_EACH_DEVICE = ("Status: Cap", "Bus: primary", "] Express", "LnkCap:", "LnkSta:")
_OF_A_BRIDGE = re.compile(r"Bus: primary|\] Express (?:\(v\d\) )?(?:Root|Upstream|Downstream) Port")
_OF_AN_ENDPOINT = re.compile(r"\] Express (?:\(v\d\) )?(?:Legacy )?Endpoint")
_BRIDGE = re.compile(r"PCI bridge|(?:Class )?0604")
_NEVER_A_BRIDGE = re.compile(r"3D|VGA|Display|Non-Volatile|Ethernet|Infiniband|(?:Class )?0[123]")


def own_length(header: str, body: str) -> int:
    ends = [len(body)]
    for line in _ONCE_FOR_EACH_DEVICE:
        if (first := body.find(line)) >= 0:
            ends.append(body.find(line, first + 1))
    if (driver := body.find("Kernel driver in use")) >= 0:
        ends.append(body.find("Capabilities: [", driver))
    for kind, foreign in ((_BRIDGE, _OF_AN_ENDPOINT), (_NEVER_A_BRIDGE, _OF_A_BRIDGE)):
        if kind.match(header) and "Lnk" in body and (found := foreign.search(body)):
            ends.append(found.start())
    end = min(end for end in ends if end >= 0)
    return end if end == len(body) else body.rfind("\n", 0, end) + 1
