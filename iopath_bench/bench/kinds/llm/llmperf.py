"""llmperf's two files. In them alone, inter-token latency takes in the first token."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from statistics import fmean, quantiles, stdev
from typing import Any

from iopath_bench.bench.record.llm import LlmCase, Request
from iopath_bench.bench.settings import LlmSettings
from iopath_bench.core import redaction

_VERSION = "2023-08-31"
_RANKS = (25, 50, 75, 90, 95, 99)
_NO_STATUS = -1
_SUMMARISED = (
    *("inter_token_latency_s", "ttft_s", "end_to_end_latency_s"),
    *("request_output_throughput_token_per_s", "number_input_tokens", "number_output_tokens"),
)


def llmperf_files(
    cases: Sequence[LlmCase], settings: LlmSettings, started_at: str, metadata: Mapping[str, str]
) -> dict[str, bytes]:
    """With several loads, each one's name also has its load."""
    files = {}
    for case in cases:
        stem = f"{case.model[:150]}_{case.asked_input_tokens}_{case.asked_output_tokens}"
        stem += f"_{case.concurrency or case.rate_per_s}" * (len(cases) > 1)
        stem = re.sub(r"-{2,}", "-", re.sub(r"[^\w-]+", "-", stem))
        responses = list(map(_response, case.requests))
        summary = {
            "version": _VERSION,
            "name": f"{stem}_summary",
            **_settings(case, settings),
            **_results(case, responses),
            **metadata,
            "timestamp": int(datetime.fromisoformat(started_at).timestamp()),
        }
        for name, content in (("summary", summary), ("individual_responses", responses)):
            files[f"{stem}_{name}.json"] = json.dumps(content, indent=4).encode()
    return files


def _settings(case: LlmCase, settings: LlmSettings) -> dict[str, object]:
    sampling = redaction.sampling(settings.sampling)
    return {
        "model": case.model,
        "mean_input_tokens": settings.input_tokens,
        "stddev_input_tokens": settings.input_tokens_deviation,
        "mean_output_tokens": settings.output_tokens,
        "stddev_output_tokens": settings.output_tokens_deviation,
        "num_concurrent_requests": case.concurrency,
        **{f"additional_sampling_params_{key}": value for key, value in sampling.items()},
    }


def _response(request: Request) -> dict[str, Any]:
    if request.failure:
        error = {"error_code": request.status or _NO_STATUS, "error_msg": request.message}
        return error | dict.fromkeys((*_SUMMARISED, "number_total_tokens"))
    tokens = request.output_tokens
    return {
        "error_code": None,
        "error_msg": "",
        "inter_token_latency_s": tokens and (request.last_token_s or 0) / tokens,
        "ttft_s": request.first_token_s,
        "end_to_end_latency_s": request.end_s,
        "request_output_throughput_token_per_s": tokens and tokens / request.end_s,
        "number_total_tokens": tokens and request.input_tokens and request.input_tokens + tokens,
        "number_output_tokens": tokens,
        "number_input_tokens": request.input_tokens,
    }


def _results(case: LlmCase, responses: list[dict[str, Any]]) -> dict[str, object]:
    results: dict[str, object] = {}
    for metric in _SUMMARISED:
        values = [response[metric] for response in responses if response[metric] is not None]
        results |= {f"{metric}_{name}": value for name, value in _statistics(values).items()}
    codes = Counter(one["error_code"] for one in responses if one["error_code"] is not None)
    results |= {
        "num_requests_started": len(responses) + case.unfinished_count,
        "error_rate": codes.total() / len(responses) if responses else None,
        "number_errors": codes.total(),
        "error_code_frequency": str(dict(codes)),
        "mean_output_throughput_token_per_s": case.output_tokens_per_s,
        "num_completed_requests": case.completed_count,
        "num_completed_requests_per_min": case.requests_per_s and 60 * case.requests_per_s,
    }
    return {f"results_{name}": value for name, value in results.items()}


def _statistics(values: list[float]) -> dict[str, float | None]:
    cuts = quantiles(values, n=100, method="inclusive") if len(values) > 1 else values * 99
    return {f"quantiles_p{rank}": cuts[rank - 1] if cuts else None for rank in _RANKS} | {
        "mean": fmean(values) if values else None,
        "min": min(values, default=None),
        "max": max(values, default=None),
        "stddev": stdev(values) if len(values) > 1 else None,
    }
