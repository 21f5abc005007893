"""All that knows of devices, precision and compilers, and every private name of torch."""
