"""Fitted Q evaluation (Le et al., 2019)."""
