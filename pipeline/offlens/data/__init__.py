"""The Dataset, and the spaces of its actions."""
