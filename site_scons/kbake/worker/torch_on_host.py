"""Lets a PyTorch program for a GPU run with none: its tensors say that they are on the GPU, and stay on the host."""

import contextlib
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

_LARGEST_ZEROED = 64 << 20  # the system hands out larger blocks as zeros
_UNINITIALISED = ("empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided")
# On a GPU, autocast runs these in FP32. The host's autocast, which does the rest of the work, leaves them alone.
_AUTOCAST_TO_FP32 = frozenset(
    (
        *("acos", "asin", "cosh", "sinh", "tan", "erfinv", "exp", "expm1", "log", "log10", "log1p", "log2", "pow"),
        *("__pow__", "__rpow__", "reciprocal", "rsqrt", "softplus", "layer_norm", "group_norm", "rms_norm", "norm"),
        *("vector_norm", "normalize", "softmax", "log_softmax", "logsumexp", "sum", "prod", "cumsum", "cumprod"),
        *("cosine_similarity", "dist", "pdist", "renorm", "interpolate"),
    )
)


def _on_host(value: object) -> object:
    return "cpu" if isinstance(value, str | torch.device) and str(value).partition(":")[0] == "cuda" else value


class _OnHost(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self, function: Any, types: object, arguments: Sequence[Any] = (), options: Mapping[str, Any] | None = None
    ) -> Any:
        name, options = getattr(function, "__name__", ""), dict(options or {})
        attribute = getattr(getattr(function, "__self__", None), "__name__", "") if name == "__get__" else ""
        if attribute in ("is_cuda", "is_cpu", "device") and not function.__self__.__objclass__.is_meta.__get__(
            arguments[0]
        ):
            return torch.device("cuda", 0) if attribute == "device" else attribute == "is_cuda"
        if name in ("cuda", "pin_memory", "record_stream"):
            return (
                arguments[0].to(memory_format=options["memory_format"]) if "memory_format" in options else arguments[0]
            )
        if name == "get_device":
            return 0
        if function is not torch.device:
            arguments = ["cpu" if name == "to" and type(each) is int else _on_host(each) for each in arguments]
            options = {key: _on_host(each) for key, each in options.items() if key != "pin_memory"}
            options |= {"device": "cpu"} if type(options.get("device")) is int else {}
        if name in _AUTOCAST_TO_FP32 and torch.is_autocast_enabled("cuda") and options.get("dtype") is None:
            halves = (torch.float16, torch.bfloat16)
            arguments = [each.float() if getattr(each, "dtype", None) in halves else each for each in arguments]
        result = function(*arguments, **options)
        if name in _UNINITIALISED and result.layout == torch.strided and result.nbytes <= _LARGEST_ZEROED:
            result.data.zero_()  # no kernel fills it, and the program's path must be the same in each run
        return result


class _Idle(contextlib.nullcontext[None]):
    """Stands for a stream or an event, on which there is never anything to wait for."""

    cuda_stream = 0

    def __init__(self, *arguments: object, **options: object) -> None:
        super().__init__()

    def __getattr__(self, name: str) -> Callable[..., object]:
        if name.startswith("_"):
            raise AttributeError(name)
        return lambda *arguments, **options: {"elapsed_time": 1.0, "query": True}.get(name, self)


def keep_tensors_on_host(modes: Sequence[Callable[[], Any]] = ()) -> None:
    """Each thread also enters the other modes, which are made by calling them."""
    for name in ("Stream", "Event", "stream", "current_stream", "default_stream"):
        setattr(torch.cuda, name, type(name, (_Idle,), {}))
    for name in ("memory_allocated", "max_memory_allocated", "memory_reserved", "reset_peak_memory_stats"):
        setattr(torch.cuda, name, lambda *arguments, **options: 0)
    torch.cuda.get_rng_state = lambda device="cuda": torch.get_rng_state()
    torch.cuda.set_rng_state = lambda new_state, device="cuda": None
    for name in ("set_autocast_enabled", "set_autocast_dtype"):
        setattr(torch, name, _also_for_host(getattr(torch, name)))
    set_default, generator, run_backward = (
        torch.set_default_device,
        torch.Generator,
        torch.autograd._engine_run_backward,
    )

    class AnyGenerator(type(generator)):  # type: ignore[misc]
        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, generator)

        def __call__(cls, device: object = "cpu") -> object:
            return generator(_on_host(device))

    def backward(*arguments: Any, **options: Any) -> Any:
        with _OnHost():  # a mode is off inside each function that it intercepts, such as `backward`
            return run_backward(*arguments, **options)

    def enter(*event: object) -> None:
        sys.setprofile(None)
        for mode in (_OnHost, *modes):
            mode().__enter__()

    vars(torch)["set_default_device"] = lambda device: set_default(_on_host(device))
    vars(torch)["Generator"] = AnyGenerator("Generator", (), {})
    vars(torch.autograd)["_engine_run_backward"] = backward
    threading.setprofile(enter)  # modes belong to a thread
    enter()


def _also_for_host(function: Callable[..., None]) -> Callable[..., None]:
    def both(*arguments: object) -> None:
        function(*arguments)
        if arguments[0] == "cuda":
            function("cpu", *arguments[1:])

    return both
