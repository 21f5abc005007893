"""Making environments and playing many episodes at once."""
