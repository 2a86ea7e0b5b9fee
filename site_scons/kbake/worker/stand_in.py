"""Answers questions about the GPU, to Triton's driver and to PyTorch, from an arch's profile."""

import contextlib
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from types import ModuleType
from typing import Any, NoReturn, TypeVar

from kbake.model.errors import KbakeError
from kbake.model.job import Gpu
from kbake.model.target import TargetId

T = TypeVar("T", int, str)
UNANSWERED, OF_THE_MODEL = "unanswered", "of the model"
_GPU_PROGRAMS = re.compile(r"\b(nvidia-smi|rocminfo|rocm-smi|amd-smi|amdgpu-arch|offload-arch|rocm_agent_enumerator)\b")
_STATIC_SHARED_BYTES = 48 << 10  # what an NVIDIA kernel may use without asking for more


class UnansweredError(AttributeError):
    """It is an AttributeError so that `hasattr` and `getattr` go on, as they would without the feature."""


class StandIn:
    """The GPU of a job. It keeps a list of the questions that it could not answer, since code may swallow the error."""

    def __init__(
        self, processor: str, gpu: Gpu, report: Callable[[str, str], None] = lambda kind, question: None
    ) -> None:
        """`report` is told of each question of the kinds `UNANSWERED` and `OF_THE_MODEL`, as it is asked."""
        self._report = report
        self.arch = TargetId(processor)
        self._gpu = gpu
        self.answered: dict[str, int | str] = {}
        """The answers that differ between the models of an arch, as far as they were asked for."""
        self.unanswered: dict[str, None] = {}
        if not (self.arch.capability or processor.startswith("gfx")):
            raise KbakeError(f"Triton and PyTorch do not know the processor {processor}")
        self._wave_size = 32 if self.arch.capability or processor.startswith("gfx1") else 64

    @property
    def target(self) -> Any:
        from triton.backends.compiler import GPUTarget  # a program may well have no Triton

        if capability := self.arch.capability:
            return GPUTarget("cuda", 10 * capability.major + capability.minor, self._wave_size)
        return GPUTarget("hip", self.arch.processor, self._wave_size)

    def refuse(self, question: str, remedy: str = "pass the value in `defines`") -> NoReturn:
        message = f"the code asks for {question}, which kbake cannot tell with no GPU; {remedy}"
        self.unanswered[message] = None
        self._report(UNANSWERED, question)
        raise UnansweredError(message)

    @contextlib.contextmanager
    def checked(self) -> Iterator[None]:
        """Fails if a question went unanswered, whatever the code made of that."""
        try:
            yield
        finally:
            for message in self.unanswered:
                raise KbakeError(message)

    def check_program(self, command: str) -> None:
        """Refuses a program that would describe the GPU of the build machine."""
        if found := _GPU_PROGRAMS.search(command):
            with contextlib.suppress(UnansweredError):
                self.refuse(f"the output of {found[0]}", "ask Triton's driver or PyTorch instead")
            raise FileNotFoundError(found[0])

    def driver(self, **more: object) -> Any:
        properties = _Facts(self, "get_device_properties()", {
            "max_shared_mem": lambda: self._gpu.lds_bytes,
            "multiprocessor_count": self._num_cu,
            "warpSize": lambda: self._wave_size,
            **({} if self.arch.capability else {"arch": lambda: self.arch.processor}),
        })  # fmt: skip
        target, utils = self.target, {"get_device_properties": lambda device: properties}
        answers = {
            "get_current_target": lambda: target,
            "get_current_device": lambda: 0,
            "get_current_stream": lambda device=None: 0,
            "get_device_capability": lambda device=None: self.arch.generation,
            "get_active_torch_device": lambda: __import__("torch").device("cuda", 0),
            "get_device_interface": lambda: __import__("torch").cuda,
            "get_benchmarker": lambda: None,  # an autotuner asks for one when it is declared
            "is_active": lambda: True,
            "utils": _Object(self, "the driver's utils", _constants(utils)),
            **more,
        }
        return _Object(self, "the driver", _constants(answers))

    def answer_for(self, torch: ModuleType) -> None:
        """Makes any build of PyTorch describe this GPU."""
        (major, minor), lds_bytes, is_nvidia = self.arch.generation, self._gpu.lds_bytes, bool(self.arch.capability)
        known = {
            "major": major,
            "minor": minor,
            "warp_size": self._wave_size,
            "shared_memory_per_block": min(lds_bytes, _STATIC_SHARED_BYTES) if is_nvidia else lds_bytes,
            "shared_memory_per_block_optin": lds_bytes,
            **({} if is_nvidia else {"gcnArchName": self.arch.processor}),
        }
        varying = {"name": self._name, "multi_processor_count": self._num_cu}
        if is_nvidia:
            varying["gcnArchName"] = self._name
        properties = _Object(self, "torch.cuda.get_device_properties()", {**_constants(known), **varying})
        answers = {
            "is_available": True,
            "device_count": 1,
            "current_device": 0,
            "get_device_capability": (major, minor),
            "get_device_properties": properties,
            "is_bf16_supported": True,
            "is_current_stream_capturing": False,
            **dict.fromkeys(("set_device", "synchronize", "init", "empty_cache")),
        }
        for name, answer in (_constants(answers) | {"get_device_name": self._name}).items():
            setattr(torch.cuda, name, _whatever_the_arguments(name, answer))
        for name in ("mem_get_info", "clock_rate", "get_arch_list"):
            setattr(torch.cuda, name, _whatever_the_arguments(name, partial(self.refuse, f"torch.cuda.{name}()")))
        torch.cuda.device = type("device", (contextlib.nullcontext,), {})
        # The build machine's PyTorch may be for the other vendor, or for none.
        torch.version.cuda = (torch.version.cuda or "13.0") if is_nvidia else None
        torch.version.hip = None if is_nvidia else (torch.version.hip or "7.0.0")

    def _num_cu(self) -> int:
        if not self._gpu.num_cu:
            self.refuse(
                "the number of CUs",
                f"{self.arch} has several, so pass ${{num_cu}} in `defines`, or build for one with num_cu=",
            )
        return self._of_the_model("num_cu", self._gpu.num_cu)

    def _name(self) -> str:
        if not self._gpu.name:
            self.refuse("the name of the GPU", f"add `models` to arch_profiles/{self.arch.processor}.yaml")
        return self._of_the_model("name", self._gpu.name)

    def _of_the_model(self, question: str, answer: T) -> T:
        if question not in self.answered:
            self._report(OF_THE_MODEL, question)
        self.answered[question] = answer
        return answer


def refuse_gpu_programs(stand_in: StandIn) -> None:
    """For a process that has no observer of its own to do so."""

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("subprocess.Popen", "os.system"):
            stand_in.check_program(str(arguments[:2]))

    sys.addaudithook(hear)


def hide_real_gpus() -> None:
    os.environ |= dict.fromkeys(("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"), "-1") | {"ROCR_VISIBLE_DEVICES": ""}


def _constants(values: Mapping[str, object]) -> dict[str, Callable[[], object]]:
    return {name: (lambda value=value: value) for name, value in values.items()}  # type: ignore[misc]


def _whatever_the_arguments(name: str, answer: Callable[[], object]) -> Callable[..., object]:
    def function(*arguments: object, **options: object) -> object:
        return answer()

    function.__name__ = name
    return function


class _Object:
    """Has the attributes that there are answers for."""

    def __init__(self, stand_in: StandIn, what: str, answers: Mapping[str, Callable[[], object]]) -> None:
        self._stand_in, self._what, self._answers = stand_in, what, answers

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self._answers:
            self._stand_in.refuse(f"{name} of {self._what}")
        return self._answers[name]()


class _Facts(_Object, Mapping[str, object]):
    """The same as a dictionary. `get` and `in` count as questions too."""

    def __getitem__(self, name: str) -> object:
        try:
            return getattr(self, name)
        except UnansweredError as error:
            raise KeyError(str(error)) from None

    def __iter__(self) -> Iterator[str]:
        return iter(self._answers)

    def __len__(self) -> int:
        return len(self._answers)
