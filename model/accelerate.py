"""Speeds up a training step. The terms stay the same, with some layers in bfloat16 and, on a GPU, TF32 matmuls.

On a GPU a step is thousands of kernels that each fill a fraction of the GPU. So `CapturedStep` records it once
as a CUDA graph, with its independent branches on separate streams and its element-wise chains compiled.
Outside a captured step, `fused` and `on_parallel_streams` simply call their arguments.
"""

import functools
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Generic, ParamSpec, TypeVar

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

P = ParamSpec("P")
T = TypeVar("T")


class _Mode(threading.local):  # `torch.compile` cannot read a ContextVar
    compiled = False
    static_shapes = False
    streams = False
    bfloat16_on: str | None = None


_mode = _Mode()
_threads_lock, _threads_before = threading.Lock(), list[int]()


@contextmanager
def mode(**changes: Any) -> Iterator[None]:
    """Sets fields of `_Mode` for the length of a block."""
    before = {name: getattr(_mode, name) for name in changes}
    vars(_mode).update(changes)
    try:
        yield
    finally:
        vars(_mode).update(before)


def fused(function: Callable[P, T]) -> Callable[P, T]:
    """Decorates a function so that it runs through `torch.compile` in a captured step, and eagerly elsewhere."""
    compiled = functools.cache(lambda: torch.compile(function, dynamic=False, fullgraph=True))

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        compiles = _mode.compiled and not torch.compiler.is_compiling()
        result: T = (compiled() if compiles else function)(*args, **kwargs)
        return result

    return call


def on_parallel_streams(*branches: Callable[[], T]) -> list[T]:
    """Calls independent branches, each on its own CUDA stream if captured. Their backward passes run the same way."""
    if not _mode.streams:
        return [branch() for branch in branches]
    main, streams, results = torch.cuda.current_stream(), [torch.cuda.Stream() for _ in branches], []
    for stream in streams:
        stream.wait_stream(main)
    for stream, branch in zip(streams, branches, strict=True):
        with torch.cuda.stream(stream):
            results.append(branch())
    for stream in streams:
        main.wait_stream(stream)
    # Streams come from a small pool: a later branch must not be handed memory that the main stream still reads.
    for result in tree_leaves(results):
        if isinstance(result, Tensor):
            result.record_stream(main)
    return results


def static_shapes() -> bool:
    """Returns whether shapes must not depend on the data, which rules out skipping the padding of sketches."""
    return _mode.static_shapes


def reduced_precision() -> AbstractContextManager[object]:
    """Marks layers that may run in bfloat16. Pen positions, and the state of a sampling loop, stay in float32."""
    device_type = _mode.bfloat16_on
    return torch.autocast(device_type, torch.bfloat16, cache_enabled=False) if device_type else nullcontext()


def recurrent(lstm: nn.LSTM, inputs: Tensor, state: tuple[Tensor, Tensor] | None = None) -> Tensor:
    """Returns the LSTM's output at each step. It uses bfloat16 only on a CPU: cuDNN's has not been tried in it."""
    if _mode.bfloat16_on != "cpu":
        outputs: Tensor = lstm(inputs, state)[0]
    else:
        with reduced_precision():  # torch picks the kernel by the inputs' dtype, before autocast sees them
            outputs = lstm(inputs.bfloat16(), state)[0].float()
    return outputs


@contextmanager
def one_thread() -> Iterator[None]:
    """Runs a small job on one torch thread, which also makes its rounding independent of the number of cores."""
    with _threads_lock:  # a thread that starts during another's job would take 1 for the number to restore
        threads = torch.get_num_threads()  # always called, as a thread's first call into torch resets its number
        _threads_before.append(_threads_before[0] if _threads_before else threads)
        torch.set_num_threads(1)
    try:
        yield
    finally:
        with _threads_lock:
            torch.set_num_threads(_threads_before.pop())


def has_bfloat16(device: torch.device) -> bool:
    """Returns whether the device has bfloat16 in hardware. Emulated bfloat16 is far slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return torch.cpu._is_avx512_bf16_supported()


class CapturedStep(Generic[T]):
    """Replays `step` as a CUDA graph. `step` must have no side effects, and each call overwrites the last results."""

    def __init__(
        self,
        step: Callable[[Mapping[str, Tensor]], T],
        example: Mapping[str, Tensor],
        noise: torch.Generator | None = None,
    ) -> None:
        device = noise.device if noise else next(iter(example.values())).device
        self.inputs = {name: tensor.to(device, copy=True) for name, tensor in example.items()}
        self.graph = torch.cuda.CUDAGraph()
        if noise:
            self.graph.register_generator_state(noise)
        stream = torch.cuda.Stream()
        with _capture_settings(device):
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                for _ in range(2):  # compiling and choosing convolution algorithms cannot be captured
                    step(self.inputs)
                    torch.cuda.synchronize()
            # The loader's threads and NCCL's watchdog go on calling CUDA meanwhile.
            with torch.cuda.graph(self.graph, stream=stream, capture_error_mode="thread_local"):
                self.results = step(self.inputs)

    def __call__(self, batch: Mapping[str, Tensor]) -> T:
        for name, tensor in batch.items():
            self.inputs[name].copy_(tensor, non_blocking=True)
        self.graph.replay()
        return self.results


@contextmanager
def compiler_settings() -> Iterator[None]:
    import torch._dynamo
    import torch._functorch.config

    # Every layer shape is compiled separately, and a discriminator's forward pass serves two backward passes.
    with torch._dynamo.config.patch(recompile_limit=256), torch._functorch.config.patch(donated_buffer=False):
        yield


@contextmanager
def _capture_settings(device: torch.device) -> Iterator[None]:
    torch.autograd.graph.set_warn_on_accumulate_grad_stream_mismatch(False)
    tf32, benchmark = torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.benchmark
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.benchmark = True
    bfloat16_on = "cuda" if has_bfloat16(device) else None
    try:
        with compiler_settings(), mode(compiled=True, static_shapes=True, streams=True, bfloat16_on=bfloat16_on):
            yield
    finally:
        torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.benchmark = tf32, benchmark
