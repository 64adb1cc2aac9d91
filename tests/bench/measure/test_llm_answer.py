"""A special token's chunk has no text, as vLLM's benchmark allows for: vllm-project/vllm#12288."""

import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from iopath_bench.bench.measure.llm.answer import Answer, AnswerError, EventStream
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


STREAM = (
    '\ufeffdata: {"choices": [{"delta": {"role": "assistant", "content": ""}}]}\n\n'
    ": a comment\n\ndata:\n\n"
    'event: message\nid: 7\ndata:{"choices": [{"delta": {"content": "数é"}}]}\n\n'
    'data: {"choices":\ndata: [{"delta": {"tool_calls": [{"index": 0}]}}]}\n\n'
    'data: {"choices": [{"text": "", "finish_reason": "stop"}],'
    '"usage": {"completion_tokens": 3}}\n\n'
    "data: [DONE]\n\n: the end\n"
)


@given(st.sampled_from(["\n", "\r\n", "\r"]), st.lists(st.integers(0, len(STREAM) + 20)))
def test_a_stream_reads_the_same_wherever_it_is_split(newline, cuts):
    data, events, answer = STREAM.replace("\n", newline).encode(), EventStream(), Answer()
    edges = [0, *sorted(cuts), None]
    pieces = (data[start:end] for start, end in pairwise(edges))
    for number, event in enumerate((one for piece in pieces for one in events.feed(piece)), 1):
        answer.take(event, number)
    answer.require_whole()
    assert (answer.first_token_at, answer.with_text.last_at, answer.with_text.chunks) == (2, 3, 2)
    assert (answer.counts["output_tokens"], answer.is_closed) == (3, True)


def test_an_answer_with_no_text_is_no_success():
    answer = Answer()
    answer.take(b'{"choices": [{"delta": {}, "finish_reason": "stop"}]}', 1)
    with pytest.raises(AnswerError) as raised:
        answer.require_whole()
    assert raised.value.kind == "empty"
