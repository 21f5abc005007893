"""Making environments and playing many episodes at once."""

from offlens.envs import sending as sending  # Teaches the pool how to send an environment.
