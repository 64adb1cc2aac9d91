"""A special token's chunk has no text, as vLLM's benchmark allows for: vllm-project/vllm#12288."""

import json

import pytest

from iopath_bench.bench.measure.llm.answer import Answer
from iopath_bench.bench.record.llm import Request

CHOICES = {
    "R": {"delta": {"role": "assistant", "content": ""}},
    "t": {"delta": {"content": "a"}},
    "r": {"delta": {"reasoning_content": "a"}},
    "e": {"delta": {"content": ""}},
    "F": {"delta": {}, "finish_reason": "length"},
}


@pytest.mark.parametrize(
    ("stream", "tokens", "reasoning"),
    [
        ("RttttF", 4, 0),
        ("Rtttt....F", 4, 0),
        ("Rttttee..F", 4, 0),
        ("RtteeeeF", 6, 0),
        ("Rteee...F", 4, 0),
        ("Rtt...F", 6, 0),
        ("ReettteF", 6, 0),
        ("R....tttF", 103, 100),
        ("RrrrtttF", 6, 3),
    ],
)
def test_a_token_a_second_is_measured_whichever_chunks_have_text(stream, tokens, reasoning):
    """Each letter is a second. A dot sends nothing, and R and F are the role and the finish."""
    answer = Answer()
    for now, letter in enumerate(stream, 1):
        if letter in CHOICES:
            answer.take(json.dumps({"choices": [CHOICES[letter]]}).encode(), now)
    details = {"reasoning_tokens": reasoning}
    usage = {"completion_tokens": tokens, "completion_tokens_details": details}
    answer.take(json.dumps({"choices": [], "usage": usage}).encode(), 99)
    request = Request(start_s=0, end_s=99, **answer.counts | answer.timings(0))
    assert request.output_token_s == 1
