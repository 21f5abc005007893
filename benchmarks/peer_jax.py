"""The workload in JAX with jit, vmap and scan: the usual fast way to train many small agents.

    peer_jax.py MEMBERS HIDDEN DTYPE [LAYERS]                prints updates per second
    peer_jax.py MEMBERS HIDDEN DTYPE LAYERS UPDATES NPZ      a whole run, from a file to a file

LAYERS is selu, relu, or relu+norm for LayerNorm before each ReLU.
"""

import sys
import time
from functools import partial
from itertools import count, islice, pairwise

import jax
import jax.numpy as jnp
import numpy as np
import optax
import workload
from workload import ACTIONS, BATCH, DISCOUNT, FEATURES, LEARNING_RATE, ROWS, TARGET_PERIOD

ADAM = optax.adam(LEARNING_RATE)
LAYERS = sys.argv[4] if sys.argv[4:] else "selu"


def q_values(layers, observations, dtype):
    values = observations.astype(dtype) * 0.25 - 0.5
    for depth, (weight, bias, *norm) in enumerate(
        jax.tree.map(lambda own: own.astype(dtype), layers)
    ):
        values = values @ weight + bias
        if norm:
            values = jax.nn.standardize(values) * norm[0] + norm[1]
        if depth < len(layers) - 1:
            values = jax.nn.selu(values) if LAYERS == "selu" else jax.nn.relu(values)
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


def periods(members, hidden, dtype, arrays):
    """Yields the weights after each target period."""
    rng, data = np.random.default_rng(0), jax.tree.map(jnp.asarray, arrays)
    layers = []
    for size, width in pairwise([FEATURES, *hidden, ACTIONS]):
        weight = jnp.asarray(rng.normal(0, size**-0.5, (members, size, width)), jnp.float32)
        layers.append([weight, jnp.zeros((members, width))])
        if LAYERS == "relu+norm" and len(layers) <= len(hidden):
            layers[-1] += [jnp.ones((members, width)), jnp.zeros((members, width))]
    learners = layers, jax.vmap(ADAM.init)(layers)
    period = jax.vmap(partial(until_next_target_copy, dtype=dtype), (0, 0, None))
    advance = jax.jit(period, donate_argnums=0)
    for number in count():
        keys = jax.random.split(jax.random.key(number), members)
        learners = jax.block_until_ready(advance(learners, keys, data))
        yield learners[0]


def rate(members, hidden, dtype):
    run, seconds = periods(members, hidden, dtype, workload.arrays()), []
    next(run)  # It compiles.
    while len(seconds) < 3 or sum(seconds) < 3:
        start = time.perf_counter()
        next(run)
        seconds.append(time.perf_counter() - start)
    return members * TARGET_PERIOD / np.median(seconds)


def whole(members, hidden, dtype, updates, path):
    run = periods(members, hidden, dtype, dict(np.load(path)))
    weights = next(islice(run, int(updates) // TARGET_PERIOD - 1, None))
    np.savez(f"{path}.weights.npz", *jax.tree.leaves(weights))


if __name__ == "__main__":
    population = int(sys.argv[1]), [int(width) for width in sys.argv[2].split(",")], sys.argv[3]
    if sys.argv[5:]:
        whole(*population, *sys.argv[5:])
    else:
        print(rate(*population))
