"""TQ, SACo and entropies, over the Rust core."""

from offlens.measures.keys import count_unique
from offlens.measures.measuring import Reference, measure, state_ids
from offlens.measures.record import Measures

__all__ = ["Measures", "Reference", "count_unique", "measure", "state_ids"]
