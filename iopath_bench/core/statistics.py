"""Confidence intervals. scipy is imported on first use, so that `check-links` starts fast."""


def critical_t(tails_fraction: float, degrees: int) -> float:
    """The t beyond which, on both sides together, that share of the distribution lies."""
    from scipy.special import stdtrit  # a third of scipy.stats's time to import

    return float(stdtrit(degrees, 1 - tails_fraction / 2))
