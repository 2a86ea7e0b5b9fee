"""The options of nvcc and NVRTC that kbake knows. Any other is still passed on, but its job takes no shortcut."""

import re

from kbake.backends.scanning.options import OTHER_OUTPUT, OWN_ARCH, RELOCATABLE, OptionRules

_TAKES_VALUE = r"""
    -(X[a-z]+|[DUI]|include|isystem|MF|MT|optf|time|keep-dir|odir|maxrregcount|std|arch|rdc|t|x|gencode|code)
  | --(relocatable-device-code|threads|generate-code|gpu-code|gpu-architecture)
  | --(\w+-options|pre-include|include-path|options-file|time|keep-dir|output-directory|dependency-output|std)
"""

_PLAIN = r"""
    -O[0-3] | -w | -[DUI](?s:.+) | (-include|--pre-include|-isystem|--include-path)[ =].+ | --?std[ =]c\+\+\d+
  | --?(use_fast_math|restrict|expt-relaxed-constexpr|(expt-)?extended-lambda|extra-device-vectorization)
  | --?(default-device|device-as-default-execution-space) | --?(ftz|prec-div|prec-sqrt|fmad)=(true|false)
  | --?maxrregcount[ =]\d+ | -arch[ =]\w+ | (-Xptxas|--ptxas-options)[ =](-v|-O[0-3]|--verbose|--?warn-[a-z-]+)
"""

RULES = OptionRules(
    takes_value=re.compile(_TAKES_VALUE, re.VERBOSE),
    plain=re.compile(_PLAIN, re.VERBOSE),
    positional=re.compile(r"-G|-g|-lineinfo|--generate-line-info|--device-debug|--?s(ou)?rce?-in-ptx|-Werror=.*"),
    writes=re.compile(r"(-MF|--dependency-output|--?time|--?fdevice-time-trace)[ =]"),
    reads_options=re.compile(r"(-optf|--options-file)[ =]|(-X\w+[ =])?@"),
    unfit={
        r"(-rdc|--relocatable-device-code)[ =]true|-dc|--device-c|-dlink|--device-link|--?dlto|--?ewp"
        r"|--(extensible-whole-program|dlink-time-opt)|(-Xptxas|--ptxas-options)[ =](-c|--compile-only)": RELOCATABLE,
        r"--?x[ =](?!cu$).*": "would make the source host code; remove it",
        r"--?(c|compile|dw|device-w|E|preprocess|M|MM|ptx|fatbin|cuda|lib|run|optix-ir|ltoir)": OTHER_OUTPUT,
        r"(--?gencode|--generate-code|-code|--gpu-code)[ =].*": OWN_ARCH,
        r"(-arch|--gpu-architecture)[ =].*": OWN_ARCH,
    },
)

DROPPED = re.compile(r"(--?keep-dir|-odir|--output-directory|-t\d*|--threads)([ =].*)?")
"""Options that would move the files that nvcc keeps out of the job's private folder, or compile archs side by side."""

RECORDS_FOLDER = re.compile(r"-G$|.*(line-?info|debug)")
"""Options that put the absolute path of the job's folder into the cubin. Neither compiler can map it."""
