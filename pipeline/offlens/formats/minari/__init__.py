"""Minari's folders."""
