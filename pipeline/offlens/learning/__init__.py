"""Training a population of small networks as one: everything below the losses."""
