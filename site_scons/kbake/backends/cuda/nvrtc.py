"""NVRTC, NVIDIA's compiler as a library. `nvrtc_driver.py` makes a program of it."""

import os
import re
from itertools import pairwise

from kbake.backends.clang import INSTANTIATE
from kbake.backends.compiler import MAX_INPUT_BYTES, JobContext, Step
from kbake.backends.cuda.compiler import HIP_HEADERS, Cuda, with_own_outputs, without_layout
from kbake.backends.cuda.find import Toolkit
from kbake.backends.scanning.headers import HeaderUse
from kbake.backends.scanning.preprocessed import Preprocessed
from kbake.model.errors import KbakeError
from kbake.model.job import Job

_INCLUDE_OPTIONS = ("-I", "--include-path")
_TIME_MACRO = re.compile(rb"__(DATE|TIME)__")
_TIME_OR_DATE = re.compile(rb'"(\d\d:\d\d:\d\d|[A-Z][a-z]{2} [ \d]\d \d{4})\\?"')


class Nvrtc(Cuda):
    def command(self, toolkit: Toolkit, job: Job, hip_headers: str, output: str) -> Step:
        return self._step(toolkit, job, hip_headers, "compile", output)

    def advice(self, job: Job, message: str) -> list[str]:
        if unfit := super().advice(job, message):
            return unfit
        if found := re.search(r"unrecognized option (\S+)", message):
            return [f"NVRTC does not take {found[1]}. Remove that option, or name nvcc with nvcc=."]
        if found := re.search(r'(?:cannot|could not) open source file "([^"]+)"', message):
            return [
                f"NVRTC has none of the host's headers. If {found[1]} is one of those, nvcc would do: name it with "
                "nvcc=. Otherwise add its folder to `include`."
            ]
        if "host function" in message:
            return ["NVRTC compiles no host code, where nvcc would do: name it with nvcc=."]
        return []

    def preprocess(self, job: Job, context: JobContext) -> tuple[Preprocessed, HeaderUse]:
        listing = f"{context.scratch}/headers"
        step = self._step(self.toolkit, with_own_outputs(job), HIP_HEADERS, "preprocess", listing)
        text = without_layout(context.run(step).stdout)
        with open(listing, "rb") as file:
            lines = map(bytes.lstrip, file.read().splitlines())
            read = tuple(os.fsdecode(line) for line in lines if line and not line.startswith(b"__nv_"))
        if _TIME_OR_DATE.search(text.code):  # NVRTC lets nothing set these macros
            texts = [context.files.read(path, MAX_INPUT_BYTES) for path in (*job.sources, *read)]
            if any(map(_TIME_MACRO.search, [*texts, *map(os.fsencode, step.argv)])):
                raise KbakeError("the source uses the date or time of the build; remove __DATE__ and __TIME__")
        searched = [
            option.removeprefix(flag).removeprefix("=") or following
            for option, following in pairwise([*step.argv, ""])
            for flag in _INCLUDE_OPTIONS
            if option.startswith(flag)
        ]
        return text, HeaderUse(read, (*searched, *filter(None, map(os.path.dirname, job.sources))), None)

    def _step(self, toolkit: Toolkit, job: Job, hip_headers: str, action: str, output: str) -> Step:
        # The last source may be a generated one, whose folder the driver keeps out of the object.
        is_joined = len(job.sources) > 1 and not job.sources[-1].startswith("/")
        argv = [
            *(*toolkit.command, action, output, "-" if is_joined else job.sources[-1]),
            f"-arch={self.arch}",
            *(f"--instantiate={value}" for name, value in job.details if name == INSTANTIATE),
            *(f"-I{folder}" for folder in (*job.includes, hip_headers)),
            *toolkit.flags,
            *(f"-D{name}={value}" for name, value in job.defines),
            # To nvcc these set the host's optimisation. NVRTC has no host, and refuses them.
            *(each for option in job.options if not re.fullmatch("-O[0-3]", option) for each in _one_by_one(option)),
        ]
        if not is_joined:
            return Step([*argv, *(f"--pre-include={source}" for source in job.sources[:-1])])
        return Step(argv, "".join(f'#include "{source}"\n' for source in job.sources))


def _one_by_one(option: str) -> list[str]:
    """nvcc splits the options for ptxas at their commas, and NVRTC does not."""
    flag, _, values = option.partition("=")
    return (
        [f"{flag}={each}" for each in values.split(",")]
        if values and flag in ("-Xptxas", "--ptxas-options")
        else [option]
    )
