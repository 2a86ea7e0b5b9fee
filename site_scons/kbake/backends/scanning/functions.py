"""Finds the function definitions in CUDA, HIP or OpenCL C, without a preprocessor and so without certainty."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from kbake.model.symbols import kernel_name

_NO_CODE = re.compile(
    r"""//.*|/\*(?s:.*?)\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'|^[ \t]*#(?:.*\\\r?\n)*.*""", re.MULTILINE
)
_ATTRIBUTE = re.compile(r"__\w+__|alignas|noexcept|decltype|requires")
_KERNEL = re.compile(
    r"\b__global__\b|\(\(\s*global\s*\)\)|\b(__)?kernel\s+(void|__attribute__)|\bvoid\s+(__)?kernel\s+\w"
)
_SWITCHED_OFF = re.compile(
    r"^[ \t]*#[ \t]*if[ \t]+0\b(?:(?!#[ \t]*if)(?s:.))*?#[ \t]*(?:endif|else|elif)\b", re.MULTILINE
)
_MACRO = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)((?:.*\\\r?\n)*.*)", re.MULTILINE)
_CLASS = re.compile(r"\b(?:struct|class)\s+(\w+)[^()]*$")
_GRID = r"(?:\w+::)*this_grid\s*\(\s*\)"


class Function(NamedTuple):
    name: str
    """The name with its namespaces."""
    is_kernel: bool
    template: tuple[str, ...]
    parameters: tuple[str, ...]
    body: str


def functions(text: str) -> Iterator[Function]:
    """A class counts as one function, whose body has all of its members."""
    code, scopes, start, depth, head = _NO_CODE.sub(" ", _SWITCHED_OFF.sub("", text)), list[str](), 0, 0, ""
    for mark in re.finditer(r"[{};]", code):
        if depth:
            depth += {"{": 1, "}": -1, ";": 0}[mark[0]]
            if depth:
                continue
            yield from _function(head, code[start : mark.start()], scopes)
        elif mark[0] == "{":
            head = code[start : mark.start()]
            if scope := re.search(r"\b(?:namespace\s*([\w:]*)|extern)\s*$", head[-200:]):
                scopes.append(scope[1] or "")
            else:
                depth = 1
        elif mark[0] == "}":
            del scopes[-1:]
        start = mark.end()


def split_list(text: str) -> tuple[str, ...]:
    """The items between the commas that are in no brackets."""
    items, depth, start = [], 0, 0
    for mark in re.finditer(r"[][(){}<>,]", text):
        depth += (mark[0] in "[({<") - (mark[0] in "])}>")
        if mark[0] == "," and not depth:
            items.append(text[start : mark.start()])
            start = mark.end()
    return tuple(" ".join(item.split()) for item in (*items, text[start:]) if item.strip() not in ("", "void"))


def waits_for_grid(text: str, entry: str) -> bool:
    """Whether a kernel gets its `grid_group` and syncs it, itself or through what it names in the text."""
    code = "\n".join(f"{', '.join(each.parameters)} {each.body}" for each in _reached(text, entry))
    groups = re.findall(rf"(\w+)\s*[=({{]\s*{_GRID}|\bgrid_group\b[\s&]*(?:const\b[\s&]*)?(\w+)", code)
    group = "|".join([_GRID, *(first or second for first, second in groups)])
    if re.search(rf"[(,]\s*({group})\s*[,)]", code):  # a template or a macro may take it under any name
        group = r"\w+"
    syncs = re.search(rf"\b({group})\s*\.\s*(sync|barrier_arrive)\b|\bsync\s*\(\s*({group})\s*\)", code)
    return "this_grid" in code and bool(syncs or re.search(rf"{_GRID}\s*\.\s*(sync|barrier_arrive)", code))


def _reached(text: str, entry: str) -> list[Function]:
    """The entry, and the functions, classes and macros that it names. An unknown entry stands for every kernel."""
    macros = [Function(name, False, (), (), body) for name, body in _MACRO.findall(_SWITCHED_OFF.sub("", text))]
    found, by_name = list(functions(text)), dict[str, list[Function]]()
    for each in (*found, *macros):
        by_name.setdefault(each.name.rpartition(":")[2], []).append(each)
    name = kernel_name(entry).partition("<")[0].partition("(")[0].rpartition(":")[2].strip()
    reached = by_name.pop(name, None) or [each for each in found if each.is_kernel and (not name or "$" in name)]
    for function in reached:
        reached += [each for word in re.findall(r"\w+", function.body) for each in by_name.pop(word, ())]
    return reached


def _function(head: str, body: str, scopes: list[str]) -> Iterator[Function]:
    """The parameters are in the last brackets that belong to no attribute."""
    if named := _CLASS.search(head[-300:]):
        yield Function(named[1], False, (), (), body)
        return
    end, depth = 0, 0
    for position in reversed(range(len(head))):
        if head[position] == ")":
            end, depth = end if depth else position, depth + 1
        elif head[position] == "(" and not (depth := depth - 1):
            name = re.search(r"(?<![\w:])([\w:]+)\s*$", head[:position][-300:])
            if name and not _ATTRIBUTE.fullmatch(name[1]):
                template = re.search(r"\btemplate\s*<(.*)>", head[:position], re.DOTALL)
                lists = (split_list(template[1]) if template else (), split_list(head[position + 1 : end]))
                yield Function("::".join([*filter(None, scopes), name[1]]), bool(_KERNEL.search(head)), *lists, body)
                return
