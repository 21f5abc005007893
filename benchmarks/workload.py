"""The training workload that offlens and its peers are timed on.

Double DQN with SELU, 100 inputs and 3 actions; batches of 128 from 2M transitions; Huber loss,
Adam, and a hard target copy every 100 updates.
"""

import numpy as np

FEATURES, ACTIONS, ROWS = 100, 3, 2_000_000
BATCH, TARGET_PERIOD, DISCOUNT, LEARNING_RATE = 128, 100, 0.99, 1e-4


def arrays(rows=ROWS, features=FEATURES, actions=ACTIONS, continuous=False):
    rng = np.random.default_rng(0)
    terminals = rng.random(rows) < 0.02
    terminals[-1] = True
    return {
        "observations": rng.integers(0, 5, (rows, features), np.uint8),
        "actions": rng.uniform(-1, 1, (rows, actions))
        if continuous
        else rng.integers(0, actions, rows),
        "rewards": rng.random(rows, np.float32),
        "terminals": terminals,
    }
