"""Finds the function definitions in CUDA, HIP or OpenCL C, without a preprocessor and so without certainty."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_NO_CODE = re.compile(
    r"""//.*|/\*(?s:.*?)\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'|^[ \t]*#(?:.*\\\r?\n)*.*""", re.MULTILINE
)
_ATTRIBUTE = re.compile(r"__\w+__|alignas|noexcept|decltype|requires")
_KERNEL = re.compile(
    r"\b__global__\b|\(\(\s*global\s*\)\)|\b(__)?kernel\s+(void|__attribute__)|\bvoid\s+(__)?kernel\s+\w"
)
_GRID = r"(?:\w+::)*this_grid\s*\(\s*\)"


class Function(NamedTuple):
    name: str
    """The name with its namespaces."""
    is_kernel: bool
    template: tuple[str, ...]
    parameters: tuple[str, ...]
    body: str


def functions(text: str) -> Iterator[Function]:
    code, scopes, start, depth, head = _NO_CODE.sub(" ", text), list[str](), 0, 0, ""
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
    """Whether a kernel, or a function of the text that it names, syncs a `grid_group`. No entry stands for any."""
    found, name = list(functions(text)), entry.partition("<")[0].partition("(")[0].rpartition(":")[2].strip()
    by_name: dict[str, list[Function]] = {}
    for each in found:
        by_name.setdefault(each.name.rpartition(":")[2], []).append(each)
    reached = by_name.pop(name, []) if name else [each for each in found if each.is_kernel]
    for function in reached:
        code = f"{', '.join(function.parameters)} {function.body}"
        groups = re.findall(rf"(\w+)\s*[=({{]\s*{_GRID}|\bgrid_group\b[\s&]*(?:const\b[\s&]*)?(\w+)", code)
        group = "|".join([_GRID, *(first or second for first, second in groups)])
        if re.search(rf"\b({group})\s*\.\s*(sync|barrier_arrive)\b|\bsync\s*\(\s*({group})\s*\)", code):
            return True
        reached += [each for word in re.findall(r"\w+", function.body) for each in by_name.pop(word, ())]
    return False


def _function(head: str, body: str, scopes: list[str]) -> Iterator[Function]:
    """The parameters are in the last brackets that belong to no attribute."""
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
