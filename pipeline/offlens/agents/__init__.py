"""Algorithms put to work: collecting, training, scoring and storing policies."""
