"""Write pumps.csv: a simulated log of pumps that wear out, kept by a careless operator."""

import csv
from pathlib import Path

import numpy as np

DECISIONS = ("run", "slow", "service")
COLUMNS = ("pump", "day", "vibration", "price", "decision", "profit", "failed")
DAYS = 100


def operator(vibration, price, rng):
    """Services too late, and often does something else."""
    if rng.random() < 0.4:
        return DECISIONS[rng.integers(3)]
    return "service" if vibration > 9 else "run"


def life(decide, rng):
    """One pump's days, until it fails or the contract ends."""
    vibration = rng.uniform(1, 3)
    for day in range(DAYS):
        price = rng.uniform(20, 100)
        decision = decide(vibration, price, rng)
        output, wear = {"run": (1, 1), "slow": (0.5, 0.2), "service": (0, 0)}[decision]
        worn = vibration + wear * rng.uniform(0.5, 2)
        failed = worn > 10
        profit = output * price - 60 * (decision == "service") - 300 * failed
        yield day, round(vibration, 2), round(price, 2), decision, round(profit, 2), failed
        if failed:
            return
        vibration = rng.uniform(1, 3) if decision == "service" else worn


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    with Path("pumps.csv").open("x", newline="") as file:
        rows = ((pump, *row) for pump in range(600) for row in life(operator, rng))
        csv.writer(file).writerows([COLUMNS, *rows])
