"""Behaviour cloning on the best episodes alone (%BC in Chen et al., 2021)."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from offlens.algorithms import bc
from offlens.data.dataset import Dataset
from offlens.learning.algorithm import BaseOptions


class Options(BaseOptions):
    share: float = Field(default=0.1, gt=0, le=1)


def steps(dataset: Dataset, options: Options) -> NDArray[np.bool_]:
    """The steps of the best `share` of the whole episodes, and of any that tie with them."""
    returns = dataset.episode_returns()
    # A cut episode's return is unknown, and with negative rewards it would look the best.
    whole = dataset.is_whole
    if not whole.any():
        return np.zeros(dataset.steps, bool)
    kept = max(round(options.share * whole.sum()), 1)
    return np.repeat(whole & (returns >= np.sort(returns[whole])[-kept]), dataset.episode_lengths)


DISCRETE = replace(bc.DISCRETE, options=Options, steps=steps, needs_rewards=True)
CONTINUOUS = replace(bc.CONTINUOUS, options=Options, steps=steps, needs_rewards=True)
