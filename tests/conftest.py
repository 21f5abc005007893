import os

# Tests run side by side, one per core. Those about several workers ask for them.
os.environ["OFFLENS_WORKERS"] = "1"
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["DVC_NO_ANALYTICS"] = "1"
# Byte-for-byte expectations hold on a CPU. tests/learning/test_gpu.py asks for the GPU itself.
os.environ["OFFLENS_DEVICE"] = "cpu"
