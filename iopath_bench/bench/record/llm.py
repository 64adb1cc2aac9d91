"""One load on a language model's server."""

from typing import Literal

from iopath_bench.bench.record.cases import Case, Spread
from iopath_bench.core.structs import Frozen

FailureKind = Literal[
    "refused", "unauthorised", "rate-limited", "rejected", "server-error",
    "stalled", "cut", "malformed", "empty", "client",
]  # fmt: skip


class Request(Frozen, frozen=True, kw_only=True, omit_defaults=True):
    """Its times count from its start, which in an open loop is when it was due."""

    start_s: float
    lag_s: float = 0
    """From when it was due until the client began to send it."""
    first_token_s: float | None = None
    last_token_s: float | None = None
    end_s: float
    chunks: int = 0
    """Those that brought text."""
    arrivals: int = 0
    """The reads in which tokens came."""
    early_tokens: int = 0
    """Those before the first text, such as hidden reasoning."""
    input_tokens: int | None = None
    output_tokens: int | None = None
    """The server's own count, as are the one before and the one after."""
    cached_tokens: int | None = None
    failure: FailureKind | None = None
    status: int | None = None
    message: str | None = None

    @property
    def streamed_tokens(self) -> int | None:
        """From the first text on. Only the server knows: a chunk can hold several."""
        return self.output_tokens and self.output_tokens - self.early_tokens

    @property
    def output_token_s(self) -> float | None:
        """The time per output token. An answer that came in one piece has none."""
        gaps = (self.streamed_tokens or 0) - 1
        if self.first_token_s is None or self.last_token_s is None:
            return None
        can_tell = self.arrivals > 1 and gaps > 0
        return (self.last_token_s - self.first_token_s) / gaps if can_tell else None


class Failures(Frozen, frozen=True, kw_only=True):
    kind: FailureKind
    count: int
    example: str


class Client(Frozen, frozen=True, kw_only=True):
    cpu_fraction: float
    """Of the one core that its event loop can use."""
    loop_lag_s: float | None
    """How late that loop woke, at the 90th percentile of the load's time."""
    late_s: float | None = None
    """All of its lateness, added up."""


class LlmCase(Case, frozen=True, kw_only=True, tag="llm"):
    SETTINGS = (
        *("model", "base_url", "concurrency", "rate_per_s"),
        *("asked_input_tokens", "asked_output_tokens"),
    )

    model: str
    base_url: str
    """Its scheme, host and port."""
    concurrency: int | None
    """`None` in an open loop, as is `rate_per_s` in a closed one."""
    rate_per_s: float | None
    asked_input_tokens: int
    asked_output_tokens: int

    requests: tuple[Request, ...] = ()
    unfinished_count: int = 0
    """Those that were still going when time ran out. They count as nothing."""
    duration_s: float | None = None
    client: Client | None = None
    forces_length: bool | None = None
    """Whether the server took `ignore_eos`."""
    template_tokens: int | None = None

    completed_count: int | None = None
    failures: tuple[Failures, ...] = ()
    first_token_s: Spread | None = None
    output_token_s: Spread | None = None
    end_to_end_s: Spread | None = None
    input_tokens: Spread | None = None
    output_tokens: Spread | None = None
    token_source: Literal["usage", "chunks"] | None = None
    output_tokens_per_s: float | None = None
    output_chunks_per_s: float | None = None
    """In its place, where the server does not count tokens."""
    requests_per_s: float | None = None
    good_requests_per_s: float | None = None
    """Those that met every limit that was given. `None` if one could not be checked."""
    mean_concurrency: float | None = None
    cached_fraction: float | None = None
    is_knee: bool = False
    is_client_limited: bool = False
    """The server may be faster than these figures."""

    @property
    def failed_count(self) -> int:
        return sum(one.count for one in self.failures)

    @property
    def load(self) -> str:
        return f"{self.concurrency} at once" if self.concurrency else f"{self.rate_per_s:g}/s"

    @property
    def label(self) -> str:
        return f"{self.model} {self.asked_input_tokens}→{self.asked_output_tokens}, {self.load}"

    @property
    def subject(self) -> str:
        return self.label

    @property
    def is_finished(self) -> bool:
        """Nothing shows whether the server is still the same."""
        return False
