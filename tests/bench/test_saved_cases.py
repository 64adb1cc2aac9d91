"""Real runs that 0.1.0 saved come to the same figures and findings when they are judged again."""

import msgspec
import pytest

from iopath_bench.bench.kind import judged
from iopath_bench.bench.settings import BenchSettings
from tests.support.gates import saved


def rounded(cases):
    """To nine digits, as a fitted line's last ones depend on the order of its sums."""
    decoder = msgspec.json.Decoder(float_hook=lambda text: f"{float(text):.9g}")
    return decoder.decode(msgspec.json.encode(cases))


@pytest.mark.parametrize("name", ["train", "infer", "max-batch", "scaling", "soak", "ops", "llm"])
def test_a_saved_run_is_judged_as_it_was(name):
    record = saved(name)
    cases, findings = judged(
        record.benchmarks, msgspec.convert(record.settings["bench"], BenchSettings)
    )
    assert rounded(cases) == rounded(record.benchmarks)
    before = [one for one in record.findings if one.id.startswith(("bench", "soak", "ops", "llm"))]
    assert {(f.id, f.status, f.subject) for f in findings} == {
        (f.id, f.status, f.subject) for f in before
    }
