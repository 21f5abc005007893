"""d3rlpy's side of offline_evaluation.py. It runs in .venv/d3rlpy, and prints its results last."""

import json
import sys
import time
from types import SimpleNamespace

import d3rlpy
import numpy as np
import torch
from peer_d3rlpy import fit


class Recorded:
    """Stands in for a policy, with its probabilities in every logged state."""

    def __init__(self, rows, chances):
        self.rows, self.chances = rows, torch.from_numpy(chances)

    def predict_best_action(self, observations):
        # What follows a termination is all zeros, and its value is never used.
        rows = [self.rows.get(row.tobytes(), 0) for row in observations.numpy()]
        return self.chances[rows].multinomial(1)[:, 0]


def main(path, settings):
    torch.set_num_threads(1)
    arrays = dict(np.load(path))
    policies, observations = arrays.pop("chances"), arrays["observations"]
    actions = policies.shape[-1]
    data = d3rlpy.dataset.MDPDataset(**arrays, action_size=actions)
    rows = {row.tobytes(): at for at, row in enumerate(observations)}
    firsts = np.flatnonzero(np.roll(arrays["terminals"] + arrays["timeouts"], 1))
    config = d3rlpy.ope.FQEConfig(
        learning_rate=settings["learning_rate"],
        encoder_factory=d3rlpy.models.VectorEncoderFactory(settings["hidden"]),
        batch_size=settings["batch_size"],
        gamma=settings["discount"],
        target_update_interval=settings["target_period"],
    )
    for chances in policies:
        d3rlpy.seed(0)
        start = time.process_time()
        critic = d3rlpy.ope.DiscreteFQE(SimpleNamespace(impl=Recorded(rows, chances)), config)
        fit(critic, data, settings["updates"])
        values = [
            critic.predict_value(observations[firsts], np.full(len(firsts), action))
            for action in range(actions)
        ]
        value = (np.stack(values, 1) * chances[firsts]).sum(1).mean()
        yield {"estimated_value": float(value), "seconds": time.process_time() - start}


if __name__ == "__main__":
    print(json.dumps(list(main(sys.argv[1], json.loads(sys.argv[2])))))
