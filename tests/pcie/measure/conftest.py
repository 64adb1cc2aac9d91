import pytest

from benchmarks.rigs.pci import judge_text


@pytest.fixture
def judge(tmp_path):
    return lambda text: judge_text(text, tmp_path)
