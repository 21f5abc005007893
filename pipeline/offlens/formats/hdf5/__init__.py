"""HDF5 files, and what may be read of them."""
