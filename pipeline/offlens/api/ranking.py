"""The result of `evaluate`, and its table."""

from dataclasses import dataclass
from typing import Any

from offlens._util.text import aligned

Rows = list[dict[str, Any]]

_PLAYED = ["mean_return", "standard_error", "return_last", "best_update"]
_ESTIMATED = ["estimated_value", "95%_interval", "unsupported", "best_update"]
_ROWS_IN_REPR = 10


@dataclass(frozen=True)
class Ranking:
    rows: Rows  # One per policy, in the order of the models and their members.

    def __repr__(self) -> str:
        return "\n".join([self.table(_ROWS_IN_REPR), *self.warnings])

    def table(self, most: int | None = None) -> str:
        """The `most` best policies, or all of them, best first."""
        if "logged_value" not in self.rows[0]:
            return _table(self.rows, _PLAYED, most)
        table = _table([row | _estimate_cells(row) for row in self.rows], _ESTIMATED, most)
        logged, used = self.rows[0]["logged_value"], self.rows[0]["discount"]
        value = f"The logged behaviour's value is {logged:.4g}, with a discount of {used:g}."
        return f"{table}\n\n{value}"

    @property
    def warnings(self) -> list[str]:
        lines = []
        if doubted := sum(row.get("vouched") is False for row in self.rows):
            lines.append(
                f"warning: the data cannot vouch for {doubted} of the {len(self.rows)} policies, "
                "which often take actions that it does not support. "
                "Their estimates are lowered for that."
            )
        if self.rows[0].get("held_out_episodes") == 0:
            lines.append("warning: there are too few episodes to hold out, so no intervals.")
        return lines


def _estimate_cells(row: dict[str, Any]) -> dict[str, str | None]:
    low, high, share = row["interval_low"], row["interval_high"], row["unsupported_share"]
    return {
        "95%_interval": None if low is None else f"{low:.4g} to {high:.4g}",
        "unsupported": None if share is None else "! " * (not row["vouched"]) + f"{share:.1%}",
    }


def _table(rows: Rows, scores: list[str], most: int | None) -> str:
    """Best first, by the first of `scores`."""
    names = ("model", "run", "dataset", "setting")
    labels = ["algorithm", *(key for key in names if len({row[key] for row in rows}) > 1), "seed"]
    lines = [[name.replace("_", " ") for name in (*labels, *scores)]]
    ranked = sorted(rows, key=lambda row: (row[scores[0]] is None, -(row[scores[0]] or 0)))
    for row in ranked[:most]:
        missing = "diverged" if row["diverged"] else "-"
        cells = (missing if row[name] is None else row[name] for name in (*labels, *scores))
        lines.append([f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells])
    hidden = len(rows) + 1 - len(lines)
    return aligned(lines, left=len(labels)) + f"\nand {hidden} more" * bool(hidden)
