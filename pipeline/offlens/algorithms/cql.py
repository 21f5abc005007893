"""Conservative Q-learning (Kumar et al., 2020): double DQN with the regulariser on."""

from dataclasses import replace

from offlens.algorithms import dqn
from offlens.algorithms.parts.conservative import Conservative
from offlens.algorithms.parts.temporal_difference import QLearningOptions


class Options(QLearningOptions):
    conservative: Conservative = Conservative(min_q_value_weight=0.1)


DISCRETE = replace(dqn.DISCRETE, options=Options)
