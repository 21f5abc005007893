"""Conservative Q-learning (Kumar et al., 2020) for continuous actions: SAC with the regulariser."""

from dataclasses import replace

from offlens.algorithms import sac
from offlens.algorithms.parts.conservative import Conservative


class Options(sac.Options):
    conservative: Conservative = Conservative()


CONTINUOUS = replace(sac.CONTINUOUS, options=Options)
