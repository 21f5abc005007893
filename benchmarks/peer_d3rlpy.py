"""d3rlpy's side of the comparisons. It runs in .venv/d3rlpy, and prints its result last.

    peer_d3rlpy.py dqn HIDDEN DEVICE THREADS COMPILE      updates per second on the workload
    peer_d3rlpy.py cql JSON                               see conservative.py

Its networks use ReLU, since it offers no SELU; ReLU is the cheaper of the two.
"""

import json
import sys
import time

import d3rlpy
import gymnasium
import numpy as np
import torch
import workload
from d3rlpy.models import VectorEncoderFactory


def fit(learner, data, updates):
    """Seconds for that many updates."""
    start = time.perf_counter()
    learner.fit(
        data,
        updates,
        updates,
        show_progress=False,
        logger_adapter=d3rlpy.logging.NoopAdapterFactory(),
    )
    return time.perf_counter() - start


def dqn(hidden, device, threads, compiled):
    torch.set_num_threads(int(threads))
    columns = workload.arrays(200_000)
    columns["observations"] = columns["observations"].astype(np.float32)
    data = d3rlpy.dataset.MDPDataset(**columns)
    learner = d3rlpy.algos.DoubleDQNConfig(
        batch_size=workload.BATCH,
        learning_rate=workload.LEARNING_RATE,
        target_update_interval=workload.TARGET_PERIOD,
        encoder_factory=VectorEncoderFactory([int(width) for width in hidden.split(",")]),
        compile_graph=compiled == "compile",
    ).create(device=f"{device}:0")
    fit(learner, data, 50)
    return 1000 / fit(learner, data, 1000)


def cql(text):
    case = json.loads(text)
    torch.set_num_threads(case["threads"])
    d3rlpy.seed(case["seed"])
    data = d3rlpy.dataset.MDPDataset(**np.load(case["arrays"]))
    encoder = VectorEncoderFactory(case["hidden"])
    learner = d3rlpy.algos.CQLConfig(
        batch_size=case["batch_size"],
        actor_encoder_factory=encoder,
        critic_encoder_factory=encoder,
        observation_scaler=d3rlpy.preprocessing.StandardObservationScaler(),
        action_scaler=d3rlpy.preprocessing.MinMaxActionScaler(np.array([-2.0]), np.array([2.0])),
        **case["config"],
    ).create(device="cpu:0")
    fit(learner, data, 10)
    seconds = fit(learner, data, case["updates"] - 10)

    envs = [gymnasium.make("Pendulum-v1") for _ in case["episodes"]]
    observations = [
        env.reset(seed=seed)[0] for env, seed in zip(envs, case["episodes"], strict=True)
    ]
    total = 0
    for _ in range(envs[0].spec.max_episode_steps):
        actions = learner.predict(np.array(observations))
        observations, rewards, *_ = zip(
            *(env.step(action) for env, action in zip(envs, actions, strict=True)), strict=True
        )
        total += np.mean(rewards)
    return {"return": float(total), "rate": (case["updates"] - 10) / seconds}


if __name__ == "__main__":
    print(json.dumps({"dqn": dqn, "cql": cql}[sys.argv[1]](*sys.argv[2:])))
