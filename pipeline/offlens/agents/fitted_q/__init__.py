"""Fitted Q evaluation (Le et al., 2019): what policies are worth, judged by logged data alone."""
