"""The workload in JAX with jit, vmap and scan: the usual fast way to train many small agents.

python benchmarks/peer_jax.py MEMBERS HIDDEN DTYPE      prints updates per second
"""

import sys
import time
from functools import partial
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import optax
import workload
from workload import ACTIONS, BATCH, DISCOUNT, FEATURES, LEARNING_RATE, ROWS, TARGET_PERIOD

ADAM = optax.adam(LEARNING_RATE)


def q_values(layers, observations, dtype):
    values = observations.astype(dtype) * 0.25 - 0.5
    for depth, (weight, bias) in enumerate(layers):
        values = (jax.nn.selu(values) if depth else values) @ weight.astype(dtype) + bias.astype(
            dtype
        )
    return values.astype(jnp.float32)


def td_loss(layers, frozen, data, rows, dtype):
    each, successors = jnp.arange(BATCH), data["observations"][rows + 1]
    choice = q_values(jax.lax.stop_gradient(layers), successors, dtype).argmax(-1)
    future = q_values(frozen, successors, dtype)[each, choice] * ~data["terminals"][rows]
    logged = q_values(layers, data["observations"][rows], dtype)[each, data["actions"][rows]]
    return optax.huber_loss(logged, data["rewards"][rows] + DISCOUNT * future).mean()


def until_next_target_copy(learner, key, data, dtype):
    frozen = jax.tree.map(lambda tensor: tensor.astype(dtype), learner[0])

    def update(learner, rows):
        layers, adam_state = learner
        change, adam_state = ADAM.update(
            jax.grad(td_loss)(layers, frozen, data, rows, dtype), adam_state
        )
        return (optax.apply_updates(layers, change), adam_state), None

    batches = jax.random.randint(key, (TARGET_PERIOD, BATCH), 0, ROWS - 1)
    return jax.lax.scan(update, learner, batches)[0]


def rate(members, hidden, dtype):
    rng, data = np.random.default_rng(0), jax.tree.map(jnp.asarray, workload.arrays())
    layers = [
        (
            jnp.asarray(rng.normal(0, size**-0.5, (members, size, width)), jnp.float32),
            jnp.zeros((members, width)),
        )
        for size, width in pairwise([FEATURES, *hidden, ACTIONS])
    ]
    learners = layers, jax.vmap(ADAM.init)(layers)
    period = jax.vmap(partial(until_next_target_copy, dtype=dtype), (0, 0, None))
    advance, seconds = jax.jit(period, donate_argnums=0), []
    while len(seconds) < 4 or sum(seconds[1:]) < 3:
        keys = jax.random.split(jax.random.key(len(seconds)), members)
        start = time.perf_counter()
        learners = jax.block_until_ready(advance(learners, keys, data))
        seconds.append(time.perf_counter() - start)
    return members * TARGET_PERIOD / np.median(seconds[1:])  # The first call compiles.


if __name__ == "__main__":
    print(rate(int(sys.argv[1]), [int(width) for width in sys.argv[2].split(",")], sys.argv[3]))
