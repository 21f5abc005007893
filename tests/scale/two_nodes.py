"""Runs a Ray cluster on the loopback address until it is killed. It takes RAY_AUTH_TOKEN."""

import os
import time

from offlens.study.ray.cluster import LOOPBACK_ONLY, without_api_server

os.environ.update(LOOPBACK_ONLY, RAY_USAGE_STATS_ENABLED="0")

from ray.cluster_utils import Cluster

if __name__ == "__main__":
    cluster = Cluster()
    with without_api_server():
        cluster.add_node(num_cpus=0, node_ip_address="127.0.0.1", include_dashboard=False)
    for _ in range(2):
        cluster.add_node(num_cpus=2, node_ip_address="127.0.0.1")
    print("listening at", cluster.address, flush=True)
    time.sleep(3600)
