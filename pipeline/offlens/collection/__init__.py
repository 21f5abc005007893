"""Online agents, and the datasets that they record."""
