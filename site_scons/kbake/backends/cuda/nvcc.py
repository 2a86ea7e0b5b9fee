"""nvcc. It hands its arguments to a shell, in double quotes, after splitting them at commas."""

import os
import re
import shlex
from itertools import pairwise

from kbake.backends.clang import INSTANTIATE
from kbake.backends.compiler import JobContext, Step
from kbake.backends.cuda.compiler import Cuda, without_layout
from kbake.backends.cuda.find import Toolkit
from kbake.backends.portable import external_folders
from kbake.backends.scanning.headers import HeaderUse, parse_depfile, parse_search_path
from kbake.backends.scanning.preprocessed import Preprocessed
from kbake.model.errors import KbakeError, brief
from kbake.model.job import Job

_ESCAPES = str.maketrans({"\\": "\\" * 4, '"': '\\"', ",": "\\,", "$": "\\\\$", "`": "\\\\`"})


class Nvcc(Cuda):
    def command(self, toolkit: Toolkit, job: Job, hip_headers: str, output: str) -> Step:
        folders = {toolkit.root: "cuda"} | external_folders(job)
        absolute = sorted((folder for folder in folders if folder[0] == "/"), key=len)
        sources, defines = job.sources, job.defines
        if entry := dict(job.details).get(INSTANTIATE):
            sources, defines = (*sources, f"{hip_headers}/kbake_entry.h"), (*defines, ("KBAKE_ENTRY", entry))
        return Step(
            [
                *(*toolkit.command, "-cubin", f"-arch={self.arch}", "-x", "cu", *toolkit.flags),
                # GCC takes the other two macros from SOURCE_DATE_EPOCH, but this one from the file.
                *("-Xcompiler=-Werror=date-time", "-Xcompiler=-Wno-builtin-macro-redefined", "-U__TIMESTAMP__"),
                *(f'-Xcompiler=\\"-ffile-prefix-map={folder}={folders[folder]}\\"' for folder in absolute),
                *(f"-I{folder}" for folder in (*job.includes, hip_headers)),
                *(f"-D{name}={value.strip()}".translate(_ESCAPES) for name, value in defines),
                *job.options,
                *(f"--pre-include={source}" for source in sources[:-1]),
                *(sources[-1], "-o", output),
            ]
        )

    def advice(self, job: Job, message: str) -> list[str]:
        if re.search("unsupported (GNU|clang) version", message):
            return ["Name a host compiler that this nvcc supports in NVCC_CCBIN, or pass nvcc=nvrtc, which needs none."]
        if found := re.search(r"nvcc fatal +: Unknown option ('.*')", message):
            return [f"Remove {found[1]}. If it is for the host's preprocessor, put -Xcompiler= before it."]
        return super().advice(job, message)

    def preprocess(self, job: Job, context: JobContext) -> tuple[Preprocessed, HeaderUse]:
        """Runs the compile's own first command: `nvcc -E` lacks some of its macros, such as sm_90a's."""
        _refuse_shell_syntax(job, context.scratch)
        (step,) = self.steps(job, context.prefix)
        plan = context.run(Step([*step.argv, "--dryrun"])).stderr
        line = re.search(r"^#\$ (\S+ .* -E .*) -o \"[^\"]*\" *$", plan, re.MULTILINE)
        if not line:
            raise KbakeError("with these options nvcc does not preprocess the source; remove the one that stops it")
        # Unlike a shell, shlex keeps the backslash before these two characters.
        argv = shlex.split(re.sub(r"\\([$`])|(\\.)", r"\1\2", line[1]))
        depfile = f"{context.scratch}/kbake.d"
        listing = ["-P", "-dI", "-Wp,-v", "-fno-canonical-system-headers", "-MD", "-MT", "object", "-MF", depfile]
        is_clang = "clang" in os.path.basename(argv[0])
        printed = context.run(Step([*argv, *(flag for flag in listing if not (is_clang and "canonical" in flag))]))
        with open(depfile, "rb") as file:
            read = parse_depfile(file.read())
        text = without_layout(printed.stdout)
        # GCC echoes no directive for a file that the command line includes.
        included = text.included()
        forced = {following for flag, following in pairwise(argv) if flag in ("-include", "-imacros")}
        included = included._replace(quoted=included.quoted | forced)
        return text, HeaderUse(read, parse_search_path(printed.stderr), included, compares_content=True)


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
