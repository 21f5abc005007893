import json
import os
import secrets
import shutil
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from botocore.session import Session

from hazard_kit import unbroken_study, wait_until
from study_kit import copy_study

LOOPBACK = "127.0.0.1"


@pytest.fixture
def study(tmp_path_factory, tmp_path):
    return copy_study(unbroken_study(tmp_path_factory), tmp_path / "study")


def free_ports(count):
    with ExitStack() as held:
        servers = [held.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


@pytest.fixture
def s3(tmp_path, monkeypatch):
    """A real S3 server with the bucket `studies`: its address, key and secret."""
    if (weed := shutil.which("weed")) is None:
        pytest.skip("needs SeaweedFS's `weed` on the PATH; .ci/run installs it")
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    (tmp_path / "empty").touch()
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "empty"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "empty"))
    monkeypatch.setenv("no_proxy", LOOPBACK)

    home, key, secret = tmp_path / "seaweed", "tester", secrets.token_hex()
    home.mkdir()
    user = {"name": key, "credentials": [{"accessKey": key, "secretKey": secret}]}
    (home / "s3.json").write_text(json.dumps({"identities": [user | {"actions": ["Admin"]}]}))
    names = [
        f"{part}.port{kind}"
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    ]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    options = ports | {
        "ip": LOOPBACK,
        "ip.bind": LOOPBACK,
        "master.telemetry": "false",
        "master.peers": "none",
        "master.volumeSizeLimitMB": 16,
        "volume.max": 20,
        "dir": home,
        "s3": "true",
        "s3.config": home / "s3.json",
        "s3.port.iceberg": 0,
    }
    command = [weed, "server", *(f"-{name}={value}" for name, value in options.items())]
    with (
        (home / "log.txt").open("w") as log,
        subprocess.Popen(command, cwd=home, stdout=log, stderr=log) as server,
    ):
        try:
            wait_until(lambda: listens(ports["s3.port"]) or server.poll() is not None)
            assert server.poll() is None, (home / "log.txt").read_text()
            address = f"http://{LOOPBACK}:{ports['s3.port']}"
            credentials = {"aws_access_key_id": key, "aws_secret_access_key": secret}
            client = Session().create_client("s3", "us-east-1", endpoint_url=address, **credentials)
            client.create_bucket(Bucket="studies")
            yield address, key, secret
        finally:
            server.kill()
            for port in ports.values():
                for leftover in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                    leftover.unlink()
