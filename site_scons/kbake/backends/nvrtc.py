"""NVRTC, NVIDIA's compiler as a library. `nvrtc_driver.py` makes a program of it."""

import os
import re
from collections.abc import Callable
from itertools import pairwise

from kbake.backends.compiler import Output, Step
from kbake.backends.cuda import HIP_HEADERS, Cuda, Preprocessed
from kbake.backends.toolkit import Toolkit
from kbake.model.job import Job

_INCLUDE_OPTIONS = ("-I", "--include-path")


class Nvrtc(Cuda):
    def compile(self, toolkit: Toolkit, job: Job, hip_headers: str, output: str) -> Step:
        return self._step(toolkit, job, hip_headers, "compile", output)

    def preprocess(self, job: Job, scratch: str, run: Callable[[Step], Output]) -> Preprocessed:
        listing = f"{scratch}/headers"
        step = self._step(self.toolkit, job, HIP_HEADERS, "preprocess", listing)
        text = run(step).stdout
        with open(listing, "rb") as file:
            headers = [line for line in map(bytes.lstrip, file.read().splitlines()) if not line.startswith(b"__nv_")]
        rule = b" ".join(re.sub(rb"([ #])", rb"\\\1", header).replace(b"$", b"$$") for header in headers)
        searched = [
            option.removeprefix(flag).removeprefix("=") or following
            for option, following in pairwise([*step.argv, ""])
            for flag in _INCLUDE_OPTIONS
            if option.startswith(flag)
        ]
        return Preprocessed(text, b"object: " + rule, [*searched, *filter(None, map(os.path.dirname, job.sources))])

    def _step(self, toolkit: Toolkit, job: Job, hip_headers: str, action: str, output: str) -> Step:
        argv = [
            *(*toolkit.command, action, output, job.sources[0] if len(job.sources) == 1 else "-"),
            f"-arch={self.arch}",
            *(f"-I{folder}" for folder in (*job.includes, hip_headers)),
            *toolkit.flags,
            *(f"-D{name}={value}" for name, value in job.defines),
            # To nvcc these set the host's optimisation. NVRTC has no host, and refuses them.
            *(option for option in job.options if not re.fullmatch("-O[0-3]", option)),
        ]
        if len(job.sources) == 1:
            return Step(argv)
        return Step(argv, "".join(f'#include "{source}"\n' for source in job.sources))
