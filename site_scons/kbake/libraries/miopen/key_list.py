"""A list of MIOpen's kernel DB keys: one JSON object a line, with `kernel_name` and `kernel_args`."""

import json
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from kbake.declare.sheet import MAX_BYTES, MAX_MISTAKES
from kbake.declare.text import read_text
from kbake.libraries.miopen.importer.keys import is_log_or_database, read_keys
from kbake.model.errors import KbakeError, Mistakes, brief
from kbake.model.files import Files
from kbake.model.operators import MAX_TEXT
from kbake.model.quantity import counted
from kbake.model.target import TargetId

# A list is data, often somebody else's. So options are admitted by name: any other could load a
# plug-in, run a program or write a file.
_OPTION = re.compile(
    r"""-[DU][A-Za-z_]\S*
    | -Wa,-defsym,[A-Za-z_.$][\w.$]*=[^,\s]*
    | -O[0-3sz]? | -w | -W[a-z0-9+][a-z0-9+=#-]* | -g(line-tables-only|0)?
    | --?std=[a-z0-9+]+ | -cl-[a-z0-9-]+ | -cl-std=[A-Za-z0-9.+]+
    | -m(no-)?(cumode|wavefrontsize64|tgsplit|unsafe-fp-atomics|amdgpu-ieee) | -mcode-object-version=[0-9]
    | -f(no-)?(fast-math|finite-math-only|unsafe-math-optimizations|signed-zeros|unroll-loops|strict-aliasing
        |gpu-rdc|gpu-flush-denormals-to-zero|offload-uniform-block|exceptions|rtti|slp-vectorize|vectorize)
    | -ffp-contract=[a-z-]+ | -f(template|constexpr|bracket)-(depth|steps|backtrace-limit)=[0-9]+""",
    re.VERBOSE | re.ASCII,
)
_LLVM_OPTION = re.compile(
    r"(?!.*(dump|print|output|file|log|view|dot))--?(amdgpu|unroll|pragma-unroll|inline|enable-post|greedy|lsr)"
    r"[a-z0-9-]*(=([0-9]+|true|false))?"
)


class Key(NamedTuple):
    name: str
    args: str
    target: TargetId | None
    """The target, from the `-mcpu=` that MIOpen appends; None for the keys of rocMLIR, which have no source."""
    place: str


def load_keys(files: Files, root: str, path: str) -> list[Key]:
    """The distinct keys, sorted. The file may also be a log or a kernel DB."""
    keys: dict[tuple[str, str], Key] = {}
    mistakes = Mistakes()
    for place, line in _lines(files, root, path):
        if line.strip() and len(mistakes) < MAX_MISTAKES:
            with mistakes.at(place):
                key = _key(line, place)
                keys.setdefault(key[:2], key)
    mistakes.check()
    return [keys[each] for each in sorted(keys)]


def for_arch(keys: Sequence[Key], target: TargetId, place: str) -> tuple[list[Key], list[str]]:
    """The keys that can be built for the arch, and a warning for each reason that others are left out."""
    of_processor = [key for key in keys if key.target and key.target.processor == target.processor]
    kept, warnings = [key for key in of_processor if not _contradicts(key, target)], []
    if sourceless := [key for key in keys if not key.target]:
        warnings.append(f"{sourceless[0].place}: {len(sourceless)} .mlir keys are left out: they have no source")
    if others := [key for key in of_processor if _contradicts(key, target)]:
        warnings.append(
            f"{others[0].place}: {counted(len(others), 'key')} for {others[0].target} cannot be built for {target}; "
            f"add arch={others[0].target}"
        )
    elif not kept:
        listed = ", ".join(sorted({str(key.target) for key in keys if key.target})) or "no processor"
        warnings.append(f"{place}: the keys are for {listed}, so {target} gets no kernel of this list")
    return kept, warnings


def _contradicts(key: Key, target: TargetId) -> bool:
    """Code for an arch that leaves a feature open runs with either setting, so it serves a key that states one."""
    return any(target.stated.get(name, sign) != sign for name, sign in (key.target or target).stated.items())


def _lines(files: Files, root: str, path: str) -> list[tuple[str, str]]:
    """Each line of the list, after its place."""
    if is_log_or_database(absolute := os.path.join(root, path)):
        return [(path, line) for line in read_keys([absolute])[0].splitlines()]
    lines = re.split("\r\n|\r|\n", read_text(files, path, MAX_BYTES))
    return [(f"{path}:{number}", line) for number, line in enumerate(lines, 1)]


def _key(line: str, place: str) -> Key:
    try:
        data = json.loads(line) if len(line) <= MAX_TEXT else None
        name, args = data["kernel_name"], data["kernel_args"]  # type: ignore[index]
        (name + args).encode()
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        cause = f" ({error.msg}, column {error.colno})" if isinstance(error, json.JSONDecodeError) else ""
        raise KbakeError(
            f"cannot read {brief(line)}{cause}; each line, of up to {MAX_TEXT} characters, is a JSON object "
            "with the texts kernel_name and kernel_args, as `kbake import keys` writes it; "
            "a log needs MIOPEN_LOG_LEVEL=6"
        ) from None
    if not re.fullmatch(r"\w[\w.+-]*\.(s|cl|cpp|mlir)\.o(bj)?", name, re.ASCII):
        raise KbakeError(f"kernel_name {brief(name)} is not a bare file name like conv.s.o, conv.cl.o or conv.cpp.o")
    if ".mlir.o" in name:
        return Key(name, args, None, place)
    words = [word for word in args.split(" ") if word]
    targets = [word.removeprefix("-mcpu=") for word in words if word.startswith("-mcpu=")]
    processors = {target.partition(":")[0] for target in targets}
    if len(processors) != 1:
        raise KbakeError(f"kernel_args {brief(args)} must name one processor, as in -mcpu=gfx942")
    if not re.fullmatch("gfx[0-9a-z-]+", processor := processors.pop()):
        raise KbakeError(f"{brief(processor)} in kernel_args is no processor; write one as in -mcpu=gfx942")
    _check_options([word for word in words if not word.startswith("-mcpu=")])
    features = dict(re.findall(r":(sramecc|xnack)([+-])", "".join(targets).replace("sram-ecc", "sramecc")))
    return Key(name, args, TargetId(processor, **features), place)


def _check_options(options: list[str]) -> None:
    words = iter(options)
    for word in words:
        if word == "-mllvm":
            word += f" {(value := next(words, ''))}"
            admitted = _LLVM_OPTION.fullmatch(value)
        else:
            admitted = _OPTION.fullmatch(word + next(words, "") if word in ("-D", "-U") else word)
        if not admitted or not word.isprintable():
            raise KbakeError(
                f"the option {brief(word)} is refused: a key list may set only macros, symbols, warnings and "
                "code generation; remove the key, or put the option under `options` in solver.yaml"
            )
