import os
import subprocess
import sys

import pytest

from benchmarks.rigs.pci import Part, lspci_text, port, switch

TREE = lspci_text([port((4, 16), switch((4, 16), port((4, 16), Part("gpu", (4, 16), (4, 8)))))])


@pytest.mark.parametrize("locale", [{"LC_ALL": "C"}, {"PYTHONIOENCODING": "ascii"}], ids=str)
def test_an_ascii_locale_gets_ascii_lines_and_arrows(locale):
    output = subprocess.run(
        [sys.executable, "-m", "iopath_bench", "check-links", "--from", "-"],
        input=TREE.replace("GA100", "Café " + "long " * 20).encode(),
        env=os.environ | locale,
        capture_output=True,
    ).stdout.decode("ascii")
    assert "?" not in output
    assert "> lanes are lost" in output
    header, *_, gpu = output[output.index("device  ") :].splitlines()
    assert gpu.startswith("` 0000:03:00.0 GPU NVIDIA Cafe")
    assert gpu.index("Gen4") == header.index("link")
