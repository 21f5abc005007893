"""From columns to roles, episodes and actions."""
