"""nvcc. It hands its arguments to a shell, in double quotes, after splitting them at commas."""

import os
import re
import shlex
from collections.abc import Callable

from kbake.backends.compiler import Output, Step, external_folders
from kbake.backends.cuda import Cuda, Preprocessed
from kbake.backends.toolkit import Toolkit
from kbake.model.errors import KbakeError, brief
from kbake.model.job import Job

_ESCAPES = str.maketrans({"\\": "\\" * 4, '"': '\\"', ",": "\\,", "$": "\\\\$", "`": "\\\\`"})
_SEARCH_LIST = re.compile(r'^#include "\.\.\." search starts here:$(.*)^End of search list', re.DOTALL | re.MULTILINE)


class Nvcc(Cuda):
    def compile(self, toolkit: Toolkit, job: Job, hip_headers: str, output: str) -> Step:
        folders = {toolkit.root: "cuda"} | external_folders(job)
        absolute = sorted((folder for folder in folders if folder[0] == "/"), key=len)
        return Step(
            [
                *(*toolkit.command, "-cubin", f"-arch={self.arch}", "-x", "cu", *toolkit.flags),
                "-Xcompiler=-Werror=date-time",
                *(f'-Xcompiler=\\"-ffile-prefix-map={folder}={folders[folder]}\\"' for folder in absolute),
                *(f"-I{folder}" for folder in (*job.includes, hip_headers)),
                *(f"-D{name}={value.strip()}".translate(_ESCAPES) for name, value in job.defines),
                *job.options,
                *(f"--pre-include={source}" for source in job.sources[:-1]),
                *(job.sources[-1], "-o", output),
            ]
        )

    def preprocess(self, job: Job, scratch: str, run: Callable[[Step], Output]) -> Preprocessed:
        """Runs the compile's own first command: `nvcc -E` lacks some of its macros, such as sm_90a's."""
        _refuse_shell_syntax(job, scratch)
        (step,) = self.steps(job, scratch)
        plan = run(Step([*step.argv, "--dryrun"])).stderr
        line = re.search(r"^#\$ (\S+ .* -E .*) -o \"[^\"]*\" *$", plan, re.MULTILINE)
        if not line:
            raise KbakeError("with these options nvcc does not preprocess the source; remove the one that stops it")
        # Unlike a shell, shlex keeps the backslash before these two characters.
        argv = shlex.split(re.sub(r"\\([$`])|(\\.)", r"\1\2", line[1]))
        depfile = f"{scratch}/host.d"
        output = run(Step([*argv, "-P", "-Wp,-v", "-MD", "-MT", "object", "-MF", depfile]))
        listed = _SEARCH_LIST.search(output.stderr)
        searched = re.findall(r'^ignoring nonexistent directory "(.*)"$', output.stderr, re.MULTILINE)
        searched += re.findall(r"^ (.+)", listed[1] if listed else "", re.MULTILINE)
        with open(depfile, "rb") as file:
            return Preprocessed(output.stdout, file.read(), searched)


def _refuse_shell_syntax(job: Job, scratch: str) -> None:
    for pattern, texts in (
        (r'[$`"\\,\n]', (*job.sources, *job.includes)),
        (r'[$`"\\\n]', (job.folder, os.path.dirname(scratch))),
        (r"[$`\n]", job.options),
    ):
        for text in texts:
            if found := re.search(pattern, text):
                raise KbakeError(
                    f"nvcc would misread the {found[0]!r} in {brief(text)}; do without it, or pass nvcc=nvrtc"
                )
