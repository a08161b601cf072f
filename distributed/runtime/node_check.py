"""What each worker checks on its own node before the first step."""

import socket

import ray
import ray.train.torch
import requests
import torch

from photo2strokes.common import storage
from photo2strokes.common.errors import InputError
from photo2strokes.data_shards import shards
from photo2strokes.data_shards.manifest import Manifest
from photo2strokes.distributed.runtime import source_code
from photo2strokes.distributed.runtime.assignment import Assignment
from photo2strokes.model.devices import gpu_fault


def node_name() -> str:
    return f"{socket.gethostname()} at {ray.util.get_node_ip_address()}"


def check(assignment: Assignment, *, with_mlflow: bool) -> None:
    try:
        _code(assignment)
        _device(assignment.settings.device)
        _data(assignment.manifest)
        _storage(assignment)
        if with_mlflow and assignment.mlflow_server:
            _mlflow(assignment.mlflow_server)
    except InputError as error:
        raise InputError(f"on {node_name()}: {error}") from error


def _code(assignment: Assignment) -> None:
    if source_code.fingerprint() != assignment.code:
        raise InputError(f"a worker's code differs from the driver's: it imported {__file__}")
    if (release := source_code.torch_release()) != assignment.torch_release:
        raise InputError(f"torch is {release}, but {assignment.torch_release} on the driver; install one version")


def _device(device: str) -> None:
    if device != "cuda":
        return
    if fault := gpu_fault(str(ray.train.torch.get_device()) if torch.cuda.is_available() else device):
        raise InputError(
            f"Ray lists a GPU that torch cannot use ({fault}); "
            "install NVIDIA's driver and a CUDA build of torch that supports the card, or pass --device cpu"
        )


def _data(manifest: Manifest) -> None:
    if not storage.is_remote(manifest.url) and not storage.exists(manifest.url):
        raise InputError(f"--data {manifest.url} is on the driver's disk only; pack it to s3:// or a shared folder")
    if Manifest.read(manifest.url).hash != manifest.hash:
        raise InputError(f"{manifest.url} is not the data set that the driver reads")
    shards.read_shard(manifest, manifest.of("train", "sketches")[0])


def _storage(assignment: Assignment) -> None:
    if not assignment.lease.is_held():
        raise InputError(
            f"--storage {assignment.settings.storage} is not the folder that the driver sees, so checkpoints would "
            "land on one node's disk; give an s3:// URL or a folder that all nodes share"
        )
    storage.check_writable(assignment.lease.folder)


def _mlflow(server: str) -> None:
    """Checks that the server is reachable. Any response counts, as only the driver has credentials and certificates."""
    try:
        requests.get(f"{server}/health", timeout=20)
    except requests.exceptions.SSLError:
        pass
    except requests.RequestException as error:
        raise InputError(f"MLflow at {server} does not answer; use an address that every node reaches") from error
