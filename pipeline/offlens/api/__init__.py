"""The verbs. Each takes a path, a table or a Dataset, and each command calls one."""
