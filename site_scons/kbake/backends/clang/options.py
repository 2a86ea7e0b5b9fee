"""The options of clang that kbake knows. Any other is still passed on, but its job takes no shortcut."""

import re

from kbake.backends.scanning.options import OTHER_OUTPUT, OWN_ARCH, RELOCATABLE, OptionRules

_TAKES_VALUE = (
    r"-(mllvm|X[a-z_]+|include|imacros|isystem|iquote|idirafter|[DUIx]|M[FJTQ]|-?serialize-diagnostics|-config|dumpdir"
    r"|gen-cdb-fragment-path)"
)

_PLAIN = r"""
    -O[0-3sz]? | -Ofast | -g0 | -w | -pedantic | -W(?!error|[apl],)[\w+=#-]+ | -ferror-limit=\d+
  | -[DUI](?s:.+) | -(include|imacros|isystem|iquote|idirafter)\ .+ | -(isystem|iquote|idirafter).+ | --embed-dir=.+
  | -Wa,-defsym,[^,]+ | --?std=(c|gnu)(\+\+)?\w+ | -cl-std=[cC][lL][0-9.]* | -cl-(?!std)[a-z0-9-]+
  | -m(no-)?(cumode|wavefrontsize64|tgsplit|unsafe-fp-atomics|amdgpu-ieee) | -mcpu=[\w:+-]+ | -mcode-object-version=\d
  | -f(no-)?(fast-math|finite-math-only|unsafe-math-optimizations|signed-zeros|reciprocal-math|associative-math
      |approx-func|math-errno|honor-(nans|infinities)|unroll-loops|strict-aliasing|wrapv|exceptions|rtti
      |(slp-)?vectorize|inline(-functions)?|builtin|gpu-flush-denormals-to-zero|gpu-approx-transcendentals
      |offload-uniform-block|hip-fp32-correctly-rounded-divide-sqrt|(color|caret)-diagnostics)
  | -fno-gpu-rdc | -nogpuinc
  | -f(fp-contract|fp-model|denormal-fp-math|visibility)=[a-z,-]+ | --gpu-max-threads-per-block=\d+
  | -f(template|constexpr|bracket)-(depth|steps|backtrace-limit)=\d+
  | -mllvm[ =](?!.*(dump|print|output|file|log|view|dot))
      --?(amdgpu|unroll|pragma-unroll|inline|enable-post|greedy|lsr)[a-z0-9-]*(=(\d+|true|false))?
"""

# A warning can depend on the layout, as -Wmisleading-indentation does, so -Werror makes the outcome depend on it.
_POSITIONAL = r"""
    -g([1-3]|gdb[0-3]?|line-tables-only|line-directives-only|dwarf(-[2-5])?|(no-)?column-info)? | --debug
  | -Werror(=[\w+#-]+)? | -pedantic-errors | -R[\w=.*|-]+ | -cl-std=[\w+]+ | -f(file|debug|macro)-prefix-map=.+
  | -Wa,-I,?[^,]+
"""

_WRITES = r"""
    -M[FJ]\ ? | -Wp,-M(M?D|F), | --?serialize-diagnostics[ ] | -dumpdir[ ] | -gen-cdb-fragment-path[ ]
  | (?P<forward>-X\w+\ |-mllvm[ =])?-[\w-]*(time-trace|stat-report|output|dump-directory|cache-path|diagnostics-dir
      |(record|stats|output|header-include|dependency|diagnostic|log|stack-usage|notes)-file|dependency-dot)
      (=|\ (?P=forward))
"""

RULES = OptionRules(
    takes_value=re.compile(_TAKES_VALUE),
    plain=re.compile(_PLAIN, re.VERBOSE),
    positional=re.compile(_POSITIONAL, re.VERBOSE),
    writes=re.compile(_WRITES, re.VERBOSE),
    reads_options=re.compile(r"(-X\w+ |-mllvm |-W[apl],)?@|--config[ =]"),
    unfit={
        r"-f(gpu|cuda)-rdc|--hip-link": RELOCATABLE,
        r"-[ES]|-MM?|-fsyntax-only|--(cuda|offload)-host-only|--gpu-bundle-output|--genco": OTHER_OUTPUT,
        r"--(offload-arch|amdgpu-target)=.*": OWN_ARCH,
        r"-fcf-protection.*": "is for host code, of which there is none here; remove it",
    },
)

HIDES_LOOKUPS = re.compile(r"-(f(cxx-)?modules|fmodule-|i?vfsoverlay|F|iframework|working-directory)|.*\.hmap$")
"""Options under which clang finds headers in other ways than by its search path."""

RECORDS_COMMAND = re.compile(r"-[fg]record-(command-line|gcc-switches)")
"""Options that put the command, and so this machine's paths, into the object."""
