"""The ways in which a run's datasets are collected."""

from enum import StrEnum


class Scheme(StrEnum):
    """A population's members follow this order, so stored models depend on it."""

    RANDOM = "random"  # Uniform actions.
    EXPERT = "expert"  # The online agent's final policy.
    MIXED = "mixed"  # Random episodes, then the expert's.
    NOISY = "noisy"  # The final policy, with a share of uniform actions.
    REPLAY = "replay"  # All that the online agent saw while it learned.


SCHEMES = tuple(scheme.value for scheme in Scheme)
# For a report: from the lowest return to the highest, as they usually fall.
DISPLAY_ORDER = tuple(
    scheme.value
    for scheme in (Scheme.RANDOM, Scheme.MIXED, Scheme.REPLAY, Scheme.NOISY, Scheme.EXPERT)
)
