"""How good a policy is: by playing it, or by a dataset."""
