"""A real S3 server and a real MLflow server: on loopback, or at `host` inside the network that they are `beside`."""

import os
import secrets
import shutil
import socket
import sys
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path

import pytest

from tests.support.processes import HOST, Started

WEED = shutil.which("weed", path=f"{sys.prefix}/seaweedfs/bin{os.pathsep}{os.environ['PATH']}")
BUCKET = "s3://bucket"
_RESERVATIONS = []
FIRST_WRITE = """
import boto3, contextlib, time
s3 = boto3.client("s3")
while True:
    with contextlib.suppress(Exception):
        s3.create_bucket(Bucket="bucket")
    with contextlib.suppress(Exception):
        s3.put_object(Bucket="bucket", Key="ready", Body=b"x" * 9999)
        break
    time.sleep(0.5)
"""
FIRST_ANSWER = """
import contextlib, sys, time, urllib.request
while True:
    with contextlib.suppress(OSError):
        urllib.request.urlopen(sys.argv[1] + "/health")
        break
    time.sleep(0.5)
"""


def require(is_there, what):
    if not is_there:
        pytest.skip(f"this needs {what}")


def free_ports(count):
    """Returns ports that nothing listens on, and that no other process of the tests will be given."""
    return list(islice(filter(_is_free, _unused_ports()), count))


@cache
def _unused_ports():
    """They lie above those of Ray's workers, and below those that the kernel hands out."""
    return (port for first in range(20_000, 32_700, 100) if _reserve(first) for port in range(first, first + 100))


def _reserve(first):
    """Takes a block of ports for the life of this process, by binding its first one."""
    with suppress(OSError):
        _RESERVATIONS.append(socket.create_server(("127.0.0.1", first)))
        return True
    return False


def _is_free(port):
    with suppress(OSError), socket.create_server(("127.0.0.1", port)):
        return True
    return False


class Server:
    def __init__(self, folder, beside):
        self.folder, self.beside, self.running = Path(folder), beside, None
        self.is_ready = False

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        if not self.running:
            self.running = Started(self.command, self.folder, self.own_environment, self.folder, self.beside)

    def ready(self):
        if self.is_ready:
            return self
        with Started([sys.executable, "-c", *self.probe], self.folder, self.environment, beside=self.beside) as probe:
            self.running.wait_for(lambda: probe.process.poll() == 0)
        self.is_ready = True
        return self

    def kill(self):
        if self.running:
            self.running.kill()
            self.running, self.is_ready = None, False


class S3(Server):
    def __init__(self, folder, host="127.0.0.1", beside=HOST):
        require(WEED, "SeaweedFS, which `make test` installs where there is micromamba, mamba or conda")
        super().__init__(folder, beside)
        names = [f"-{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
        ports = free_ports(len(names))
        self.secret = secrets.token_hex(20)
        self.environment = self.own_environment = {
            "AWS_ACCESS_KEY_ID": f"KEY{secrets.token_hex(8).upper()}",
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_ENDPOINT_URL": f"http://{host}:{ports[0]}",
            "AWS_DEFAULT_REGION": "us-east-1",
        }
        self.command = [
            *(WEED, "server", f"-dir={folder}", f"-ip={host}", f"-ip.bind={host}", "-master.telemetry=false"),
            *("-master.volumeSizeLimitMB=64", "-volume.max=50", "-volume.preStopSeconds=0", "-s3"),
            *(
                "-s3.port.iceberg=0",
                *(f"{name}={port}" for name, port in zip(names, ports, strict=True)),
            ),
        ]
        self.probe = [FIRST_WRITE]


class Mlflow(Server):
    """It keeps artifacts in the S3 server, and hands them through."""

    def __init__(self, folder, s3, host="127.0.0.1", beside=HOST):
        super().__init__(folder, beside)
        (port,) = free_ports(1)
        self.database, self.url = f"sqlite:///{folder}/mlflow.db", f"http://{host}:{port}"
        self.password = secrets.token_hex(12)  # it asks for none, but no log may show one
        self.environment = {"MLFLOW_TRACKING_URI": f"http://user:{self.password}@{host}:{port}"}
        self.own_environment = s3.environment | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        self.command = [
            *("mlflow", "server", "--host", host, "--port", port, "--workers", 1),
            *("--backend-store-uri", self.database, "--artifacts-destination", f"{BUCKET}/mlflow"),
        ]
        self.probe = [FIRST_ANSWER, self.url]

    @property
    def records(self):
        """A client that reads its database, so also from another network or while it is away."""
        from photo2strokes.distributed.tracking.mlflow_store import mlflow

        return mlflow.MlflowClient(self.database, self.database)


class ModelServer(Server):
    """`mlflow models serve`, in this environment."""

    def __init__(self, folder, model, tracking_uri):
        super().__init__(folder, HOST)
        (port,) = free_ports(1)
        self.url, self.environment = f"http://127.0.0.1:{port}", {}
        self.own_environment = {"MLFLOW_TRACKING_URI": tracking_uri}
        self.command = ["mlflow", "models", "serve", "--model-uri", model, "--port", port, "--env-manager", "local"]
        self.probe = [FIRST_ANSWER, self.url]


def in_use(server, monkeypatch):
    """Waits for a server, and sets the variables that name it."""
    server.start()  # a test may have left it stopped
    for name, value in server.ready().environment.items():
        monkeypatch.setenv(name, value)
    return server
