"""Sets up the workers' torch.distributed process group, in place of Ray's backend.

Ray's own backend listens on every interface, leaves gloo to guess its interface from the host's name, and would
fail on a missing GPU before a node has been checked.
"""

import os
import socket
import uuid
from datetime import timedelta

import psutil
import ray
import ray.train
import torch.distributed as dist
from ray.train.backend import Backend
from ray.train.collective import broadcast_from_rank_zero
from ray.train.torch import TorchConfig
from torch.distributed import FileStore, TCPStore  # type: ignore[attr-defined]

from photo2strokes.common import retry


class ManualRendezvousConfig(TorchConfig):
    @property
    def backend_cls(self) -> type[Backend]:
        return _NoSetup


class _NoSetup(Backend):
    share_cuda_visible_devices = True


def join_group(backend: str, folder: str | None) -> None:
    """Joins the process group. A private cluster's workers rendezvous through a file in `folder`, not a TCP port."""
    context, address = ray.train.get_context(), ray.util.get_node_ip_address()
    rank, workers = context.get_world_rank(), context.get_world_size()
    timeout = timedelta(seconds=1800 + retry.timeout())  # collectives must wait while one rank retries storage
    for interface, addresses in psutil.net_if_addrs().items():
        if address in (each.address for each in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
    if folder:
        store: FileStore | TCPStore = FileStore(broadcast_from_rank_zero(f"{folder}/{uuid.uuid4().hex}"), workers)
    elif rank == 0:
        listener = socket.create_server((address, 0), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
        _, port = broadcast_from_rank_zero((address, listener.getsockname()[1]))
        store = TCPStore(address, port, workers, is_master=True, master_listen_fd=listener.detach())
    else:
        host, port = broadcast_from_rank_zero(("", 0))
        store = TCPStore(host, port, workers)
    dist.init_process_group(backend, timeout=timeout, world_size=workers, rank=rank, store=store)
