"""Finds the files that a compile reads, and the places where a new file would change it."""

import os
import re
from collections.abc import Callable, Iterable, Sequence

from kbake.backends import preprocessed
from kbake.backends.compiler import MAX_INPUT_BYTES, Output, Scan
from kbake.model.files import Files
from kbake.model.job import Job

_SEARCHED = re.compile(r'^ignoring (?:nonexistent|duplicate) directory "(.*)"$|^ (\S.*)$', re.MULTILINE)
_HAS_INCLUDE = re.compile(rb'__has_(?:include|include_next|embed)\b(\s*\(\s*(?:"([^"\n]+)"|<([^>\n]+)>)?)?')
_NOT_A_LOOKUP = re.compile(rb"(defined[\s(]*|def(ine)?\s+)$|^\s*(//|/?\*|#\s*e(lse|ndif))")
_ASSEMBLER_INCLUDE = re.compile(rb'\.(?:include|incbin)\b[ \t]*(?:"([^"\n]*)"|(\\))', re.IGNORECASE)


class Includes:
    """Jobs mostly read the same files, so each distinct list of them is worked through once."""

    def __init__(self) -> None:
        self._lookups: dict[tuple[object, ...], Scan] = {}
        self._directives: dict[str, list[bytes]] = {}

    def scan_c(self, job: Job, files: Files, scratch: str, preprocess: Callable[[Sequence[str]], Output]) -> Scan:
        depfile = f"{scratch}/kernel.d"
        output = preprocess([*preprocessed.FLAGS, *listing_flags(depfile, "object")])
        with open(depfile, "rb") as file:
            return self.scan_preprocessed(job, files, output, parse_depfile(file.read()))

    def scan_preprocessed(self, job: Job, files: Files, output: Output, read: Sequence[str]) -> Scan:
        search = output.stderr.partition("End of search list.")[0]
        if (key := (job.folder, job.sources, search, *read)) not in self._lookups:
            folders = [a or b for a, b in _SEARCHED.findall(search)]
            self._lookups[key] = _lookups(job, files, (*job.sources, *read), folders)
        scan = self._lookups[key]
        code = preprocessed.code_of(output.stdout)
        text = None if preprocessed.sees_positions(job.options) else preprocessed.text_hash(output.stdout, code)
        others = named_in_options(job, files)
        if re.search(rb"\.inc(lude|bin)", code, re.IGNORECASE):  # inline assembly
            names = _assembler_names(code.replace(b'\\"', b'"').replace(b"\\n", b"\n"))
            others = _merged(others, self._follow(job, files, names or [b"\\"], job.includes))
        flags = [*job.options, *(value for _, value in job.defines)]
        volatile = scan.volatile or any("__has_" in flag for flag in flags)
        verbatim = tuple(path for path in others.read if path not in scan.read or b".inc" in code)
        return _merged(scan, others)._replace(text=text, verbatim=verbatim, volatile=volatile)

    def scan_assembly(self, job: Job, files: Files, source_folders: Sequence[str]) -> Scan:
        """Clang's assembler reports nothing of what it reads, so the text is searched."""
        words = [word for option in job.options for word in option.split(",") if word != "-Xassembler"]
        more = [b if a == "-I" else a[2:] for a, b in zip(words, [*words[1:], ""], strict=False) if a[:2] == "-I"]
        sources = [os.fsencode(source) for source in job.sources]
        scan = self._follow(job, files, sources, [*source_folders, *job.includes, *more])
        return _merged(scan, named_in_options(job, files))

    def _follow(self, job: Job, files: Files, names: list[bytes], folders: Sequence[str]) -> Scan:
        """Every file of each name counts as read, so the order of the search cannot mislead."""
        found: dict[str, bool] = {}
        cacheable = True
        while names:
            name = os.fsdecode(names.pop())
            if "\\" in name or "\0" in name:  # made by a macro, or escaped
                cacheable = False
                continue
            for path in (os.path.join(folder, name) for folder in ("", *folders)):
                if path not in found:
                    found[path] = files.is_file(job.path(path))
                    names += self._names_in(job.path(path), files) if found[path] else ()
        read = tuple(path for path, exists in found.items() if exists)
        return Scan(read, tuple(path for path in found if not found[path]), cacheable=cacheable)

    def _names_in(self, path: str, files: Files) -> list[bytes]:
        if path not in self._directives:
            self._directives[path] = _assembler_names(files.read(path, MAX_INPUT_BYTES))
        return self._directives[path]


def listing_flags(depfile: str, target: str) -> list[str]:
    """Device-only HIP ignores -MD, so the front end is asked directly. Its -v prints the search path."""
    asked = ("-dependency-file", depfile, "-MT", target, "-sys-header-deps", "-v")
    return [*(word for each in asked for word in ("-Xclang", each)), "-Wno-unused-command-line-argument", "-o", "-"]


def parse_depfile(rule: bytes) -> list[str]:
    words = re.findall(rb"(?:\\[ #]|\S)+", rule.replace(b"\\\n", b" "))[1:]
    return [os.fsdecode(re.sub(rb"\\([ #])|\$(\$)", rb"\1\2", word)) for word in words]


def _assembler_names(text: bytes) -> list[bytes]:
    return [quoted or computed for quoted, computed in _ASSEMBLER_INCLUDE.findall(text)]


def _lookups(job: Job, files: Files, paths: Iterable[str], searched: Sequence[str]) -> Scan:
    """How a header was spelt is not reported, so every spelling that leads to it is tried in every folder."""
    read = tuple(dict.fromkeys(_tidy(path) for path in paths if path not in ("-", "<stdin>")))
    folders = list(dict.fromkeys(_tidy(os.path.join(f, "")) for f in ("", *searched, *map(os.path.dirname, read))))
    headers = read[1:] if len(job.sources) == 1 else read
    names = [path.removeprefix(folder) for path in headers for folder in folders if path.startswith(folder)]
    names = [name for name in names if name[0] != "/"]
    volatile = False
    for path in read:
        text = files.read(job.path(path), MAX_INPUT_BYTES).replace(b"\\\r\n", b"").replace(b"\\\n", b"")
        for match in _HAS_INCLUDE.finditer(text):
            if name := match[2] or match[3]:
                names.append(os.fsdecode(name))
            elif not _NOT_A_LOOKUP.search(text[text.rfind(b"\n", 0, match.start()) + 1 : match.start()]):
                volatile = True  # the name comes from a macro
    names = sorted(set(names), key=lambda name: (len(name), name))  # the plainest spelling explains a rebuild
    places = dict.fromkeys(os.path.join(folder, name) for name in names for folder in folders)
    known = set(read)
    return Scan(read, tuple(place for place in places if place not in known), volatile=volatile)


def _tidy(path: str) -> str:
    return re.sub(r"^(\./+)+", "", re.sub("//+", "/", path))


def named_in_options(job: Job, files: Files) -> Scan:
    """Files that options name and no depfile lists: response files, bitcode, plug-ins."""
    options = [option for option in job.options if not option.startswith(("-D", "-U", "-Wa,-defsym"))]
    words = [word for option in options for word in re.split("[=,@]", option) if word[:1] not in ("", "-")]
    paths = [word for word in words if not word.isdigit() and not word.endswith("/")]
    read = tuple(path for path in paths if files.is_file(job.path(path)))
    return Scan(read, tuple(path for path in paths if path not in read))


def _merged(scan: Scan, more: Scan) -> Scan:
    if not more.read and not more.missed and more.cacheable:
        return scan
    return scan._replace(
        read=tuple(dict.fromkeys(scan.read + more.read)),
        missed=scan.missed + more.missed,
        cacheable=scan.cacheable and more.cacheable,
    )
