"""How workers find each other.

Ray's own backend listens on every interface, and leaves gloo to guess its interface from the host's name.
"""

import os
import socket
import uuid
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import psutil
import ray
import ray.train
import torch.distributed as dist
from ray.train.backend import Backend
from ray.train.torch import TorchConfig
from torch._C._distributed_c10d import FileStore, Store, TCPStore

_listener: list[socket.socket] = []


@dataclass
class RendezvousConfig(TorchConfig):
    folder: str | None = None
    """On a private cluster they meet through a file in it, and open no port for that."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _Rendezvous


class _Rendezvous(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        folder = backend_config.folder
        place = f"{folder}/{uuid.uuid4().hex}" if folder else worker_group.execute_single(0, _listen)
        worker_group.execute(_join_group, place, backend_config.backend, timedelta(seconds=backend_config.timeout_s))


def _listen() -> tuple[str, int]:
    address = ray.util.get_node_ip_address()
    _listener.append(socket.create_server((address, 0), family=socket.AF_INET6 if ":" in address else socket.AF_INET))
    return address, _listener[0].getsockname()[1]


def _join_group(place: str | tuple[str, int], backend: str, timeout: timedelta) -> None:
    context, address = ray.train.get_context(), ray.util.get_node_ip_address()
    rank, workers = context.get_world_rank(), context.get_world_size()
    for interface, addresses in psutil.net_if_addrs().items():
        if address in (each.address for each in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
    store: Store
    if isinstance(place, str):
        store = FileStore(place, workers)
    else:
        listening = _listener.pop().detach() if rank == 0 else None
        store = TCPStore(*place, workers, is_master=rank == 0, master_listen_fd=listening)
    dist.init_process_group(backend, timeout=timeout, world_size=workers, rank=rank, store=store)
