"""Random healthy trees with one fault planted, read through both saved sources."""

import random

import pytest

from benchmarks.rigs.pci import Part, judge_text, lspci_text, port, switch, verdicts, write_sysfs
from iopath_bench import check_links

_SHAPES = {"gpu": (8, 16), "nvme": (2, 4), "nic": (4, 8, 16), "usb": (2,)}


def random_port(rng, depth=0):
    capable = (rng.randint(2, 6), rng.choice((4, 8, 16)))
    if depth < 2 and rng.random() < 0.35:
        ports = [random_port(rng, depth + 1) for _ in range(rng.randint(1, 3))]
        return port(capable, switch((rng.randint(3, 6), 16), *ports))
    if rng.random() < 0.1:
        return port(capable)
    kind = rng.choice(list(_SHAPES))
    own = (rng.randint(2, 6), rng.choice(_SHAPES[kind]))
    functions = [Part(kind, own), *[Part("audio", own)] * (kind == "gpu" and rng.random() < 0.5)]
    slot = port(capable, *functions)
    if kind == "gpu" and rng.random() < 0.5:
        retrain(slot, (1, slot.current[1]))  # idle
    return slot


def retrain(slot, link):
    for end in (slot, *slot.below):
        end.current = link


def random_tree(rng):
    return [
        port((4, 4), Part("nvme", (4, 4))),
        *(random_port(rng) for _ in range(rng.randint(1, 5))),
    ]


def plant(rng, roots):
    """Returns the parts at the lower end of the faulty link, and the verdict that they must get."""
    slots = [part for root in roots for part in root.walk() if part.role in ("root", "down")]
    slot = rng.choice([slot for slot in slots if slot.below])
    device, (generation, width) = slot.below[0], slot.current
    faults = ["lanes", *["dead"] * (device.role == "endpoint"), *["speed"] * (device.kind != "gpu")]
    match rng.choice(faults):
        case "lanes":
            retrain(slot, (generation, width // 2))
        case "speed":
            retrain(slot, (rng.randint(1, generation - 1), width))
        case "dead":
            for function in slot.below:
                function.dead = True
            return slot.below, "unknown"
    return slot.below, "degraded"


def from_both_sources(roots, rng, folder):
    domain = rng.choice((0, 0x10000))
    text = judge_text(lspci_text(roots, numbers=rng.random() < 0.5, domain=domain), folder)
    copy = check_links(sysfs=write_sysfs(roots, folder / "sys", domain))
    paths = [{link.address: link.path_bytes_per_s for link in one.links} for one in (text, copy)]
    assert (verdicts(text), paths[0], text.status) == (verdicts(copy), paths[1], copy.status)
    return text


def faults_in(record):
    return {
        at: verdict
        for at, verdict in verdicts(record).items()
        if verdict in ("degraded", "unknown")
    }


@pytest.mark.parametrize("seed", range(40))
def test_a_healthy_tree_raises_no_alarm(seed, tmp_path):
    rng = random.Random(seed)
    record = from_both_sources(random_tree(rng), rng, tmp_path)
    assert faults_in(record) == {}
    assert record.status in ("pass", "warn")


@pytest.mark.parametrize("seed", range(120))
def test_exactly_the_planted_fault_is_found(seed, tmp_path):
    rng = random.Random(seed)
    roots = random_tree(rng)
    faulty, verdict = plant(rng, roots)
    record = from_both_sources(roots, rng, tmp_path)
    assert faults_in(record) == {part.address: verdict for part in faulty}
    if verdict == "degraded" and faulty[0].kind in ("gpu", "nvme", "nic"):
        assert record.status == "fail"
    below = {part.address for top in faulty for part in top.walk()}
    assert {link.address for link in record.links if link.status == "fail"} <= below
