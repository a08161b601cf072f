"""Machines made of namespaces: each has its own address and its own disk, and none has a route out."""

import os
import secrets
import shutil
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from photo2strokes.distributed.runtime import cluster
from tests.support.gate import Gate
from tests.support.helpers import ROOT
from tests.support.processes import AS_USER, CAN_SEAL, Started
from tests.support.servers import S3, Mlflow, require

SERVERS, HEAD = "10.77.0.1", "10.77.0.10"
IP = shutil.which("ip", path=f"{os.environ['PATH']}:/usr/sbin:/sbin")


class Node:
    """`lan.disk` is the same path on every node, and another folder on each."""

    def __init__(self, lan, number):
        self.lan, self.address, self.folder = lan, f"10.77.0.{10 + number}", lan.folder / f"node{number}"
        self.folder.mkdir()
        cluster.private_home(self.folder)
        script = f"mount --bind {self.folder} {lan.disk} && echo up && exec sleep infinity"
        holder = lan.enter_context(lan.run(["unshare", "--net", "--mount", "sh", "-c", script]))
        holder.wait_for(lambda: "up" in holder.out)
        self.enter = ["nsenter", "--net", "--mount", *AS_USER, "--target", holder.process.pid]
        self.link = f"link{number}"
        lan.ip(lan.switch, f"link add {self.link} type veth peer name eth0 netns {holder.process.pid}")
        lan.ip(lan.switch, f"link set {self.link} master switch up")
        for line in ("link set lo up", f"address add {self.address}/24 dev eth0", "link set eth0 up"):
            lan.ip(self, line)
        self.ray = None

    def run(self, line, cwd=ROOT, **environment):
        arguments = ["env", "-C", cwd, *(line.split() if isinstance(line, str) else line)]
        return Started(arguments, self.lan.folder, self.lan.environment | environment, beside=self)

    def start_ray(self, flags="--num-cpus 1", **environment):
        role = "--head" if self.address == HEAD else f"--address {HEAD}:6379"
        usual = f"--block --node-ip-address {self.address} --num-gpus 0 --object-store-memory {2**28}"
        self.ray = self.lan.enter_context(self.run(f"ray start {role} {usual} {flags}", **environment))
        self.ray.wait_for(lambda: "Ray runtime started" in self.ray.out + self.ray.err)


class Lan(ExitStack):
    def __init__(self, folder):
        require(CAN_SEAL and IP, "network namespaces and iproute2")
        super().__init__()
        self.folder, self.gate = folder, Gate(folder / "gate")

    def __enter__(self):
        with ExitStack() as unless_all_is_up:
            unless_all_is_up.push(self)
            self.disk = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="n")))  # short, for Ray's sockets
            self.switch = self.enter_context(Started(["sh", "-c", "echo up; sleep infinity"], self.folder, {}))
            self.switch.wait_for(lambda: "up" in self.switch.out)
            for line in ("link add switch type bridge", f"address add {SERVERS}/24 dev switch", "link set switch up"):
                self.ip(self.switch, line)
            for name in ("s3", "mlflow"):
                (self.folder / name).mkdir()
            self.s3 = self.enter_context(S3(self.folder / "s3", SERVERS, self.switch))
            self.mlflow = self.enter_context(Mlflow(self.folder / "mlflow", self.s3, SERVERS, self.switch))
            self.environment = self.s3.environment | self.mlflow.environment | self.gate.environment
            self.environment |= {
                **dict.fromkeys(["HOME", "TMPDIR", "RAY_TMPDIR", "PHOTO2STROKES_HOME"], str(self.disk)),
                "RAY_USAGE_STATS_ENABLED": "0",
                "RAY_USAGE_STATS_REPORT_URL": "",
                "RAY_AUTH_MODE": "token",
                "RAY_AUTH_TOKEN": secrets.token_hex(32),
                "RAY_API_SERVER_ADDRESS": "http://127.0.0.1:8265",
                "RAY_JOB_STOP_WAIT_TIME_S": "60",
                "PHOTO2STROKES_DATA": "s3://bucket/data",
                "PHOTO2STROKES_STORAGE": "s3://bucket/runs",
            }
            unless_all_is_up.pop_all()
        return self

    def run(self, arguments):
        """Beside the servers."""
        return Started(arguments, self.folder, self.s3.environment, beside=self.switch)

    def ip(self, where, line):
        with Started([IP, *line.split()], self.folder, {}, beside=where) as command:
            return command.finish().out

    def in_bucket(self, expression):
        """What an expression over `s3`, an fsspec file system, prints."""
        code = f"import fsspec, hashlib; s3 = fsspec.filesystem('s3'); print({expression})"
        with self.run([sys.executable, "-c", code]) as command:
            return command.finish().out.strip()
