"""Vega-Lite charts. One specification gives the interactive figure, the SVG and the PNG."""
