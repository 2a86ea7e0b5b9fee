"""Seeded declarations, expressions and queries, for comparing two readers. They favour the edges of every rule."""

import json
import random
from copy import deepcopy
from dataclasses import replace

import kbake
import planning
from kbake.archive.select import Text
from kbake.model.object_info import Argument

LOWEST, HIGHEST = -(2**63), 2**63 - 1
EDGES = [0, 1, -1, 2, -2, 3, 7, -7, 63, 64, 2**31, 2**32 - 1, 3037000500, 2**62, HIGHEST, LOWEST, LOWEST + 1]
# Small sizes that are evenly spaced, or double, so that rows often tie at one distance.
SIZES = [1, 2, 4, 6, 8, 12, 16, 32]
DTYPES = ["f16", "F32", "Éé", 8]
LABELS = ["a", "b", "", "ab", 'q"\\\n\x7f', "\N{GREEK SMALL LETTER ALPHA}\N{GRINNING FACE}"]

_AMD = ["gfx90a", "gfx90a:xnack-", "gfx90a:sramecc+", "gfx90a:sramecc+:xnack-"]
_GENERIC = planning.arch("gfx11-generic", (30,), None, ("gfx1100", "gfx1101"))
_NVIDIA = [replace(planning.arch(name, (30, 90), "sm_80"), lds_bytes=166912) for name in ("sm_80", "sm_86", "sm_90a")]
# Each family has the archs to build, the archs that rows are tuned on, and the devices that ask.
FAMILIES = [
    ([planning.arch(name, (30, 90)) for name in _AMD], ["gfx90a", "gfx90a:xnack-", "gfx908"], [*_AMD, "gfx90a:xnack+"]),
    (
        [_GENERIC, planning.arch("gfx1100", (45,), "gfx1101")],
        ["gfx11-generic", "gfx1100", "gfx1101"],
        ["gfx1100", "gfx1101"],
    ),
    (_NVIDIA, ["sm_80"], ["sm_80", "sm_86", "sm_87", "sm_89", "sm_90"]),
]

_TESTS = [
    *("m > 4", "m % 2 == 0", "n % 4 != 1", "even", "flag", "dtype == 'f16'", "dtype in ['F32', 8]", "label < 'b'"),
    *("num_cu > 40", "0 < m <= n", "-m // 3 != -1", "m * n < 500", "label.startswith('a')", "arch.xnack != 'off'"),
    *("not flag or arch.vendor == 'amd'", "12 // (m - 6) != 1"),
]
_VALID = ["n % t == 0", "m >= t", "t < 4 or flag", "inst.width <= 2 or m > 2", "t == 1 or num_cu >= 20 * t", "m != 12"]
_DEFINES = ["0", "0", "dtype", "flag", "num_cu", "even", "n % 2", "'x' + str(m > 4)", "m", "label", "repr(flag)"]
_TUNED_DEFINES = ["t", "t", "inst.width", "inst.kind", "fast"]
_SIZES = ["1", "m", "ceil_div(m, tile)", "abs(m * n)", "max(n, 1) << 28", "num_cu * tile", "m - 3", "70000 * flag"]
_BLOCKS = [[], [], [64], [64], ["64 * tile"], [8, 8], [1, 1, "32 * tile"], ["256 * abs(m)"]]
_SHARED = [0, 0, 0, "4096 * abs(m)", "16384 * tile", "60000 * flag", "120000 if m > 8 else 0"]
_CLUSTERS = [[1], [2], ["tile"], [1, "1 + flag"], ["abs(m) % 20"]]
_ARGS = ["m", "n * tile", "-m", "flag", "m << 29", "m * 16", "n - 200", "0"]


class Package:
    """One solver, "s", built for a few archs that are alike."""

    def __init__(self, seed):
        self._seed = seed
        self._chance = chance = random.Random(seed)
        archs, self._tuned_on, self.devices = chance.choice(FAMILIES)
        self.format_version = chance.choice((1, 3, 3))
        self._has_args = self.format_version == 3 and chance.random() < 0.6
        self._compiler_chooses = chance.random() < 0.2
        self.declaration = self._declaration()
        self.tuning = self._tuning()
        self.parts = list(filter(None, map(self._build, chance.sample(archs, chance.randint(1, len(archs))))))

    def write(self, folder):
        folder.mkdir()
        for number, parts in enumerate(self.parts):
            parts.write(folder / f"{number}.kbake")
        return folder

    def config(self):
        choose = self._chance.choice
        return {"t": choose((1, 2, 4)), "inst": choose(("small", "wide")), "fast": choose((True, False))}

    def query(self):
        """The keywords of `select`. One value in some is spelt oddly, wrong or missing."""
        chance = self._chance
        m, n = (chance.choice(EDGES) if chance.random() < 0.1 else chance.choice([*SIZES, 3, 5, 10]) for _ in "mn")
        problem = {"m": m, "n": n, "dtype": chance.choice(DTYPES), "flag": chance.random() < 0.5}
        problem["label"] = chance.choice(LABELS)
        if chance.random() < 0.15:
            problem[chance.choice([*problem, "other"])] = odd_value(chance)
        if chance.random() < 0.01:
            del problem[chance.choice(list(problem))]
        arch = chance.choice([None, "gfx1200", "?"] if chance.random() < 0.05 else self.devices)
        return {
            "arch": arch,
            "num_cu": chance.choice((None, 10, 20, 30, 45, 60, 90)),
            "gpu": chance.choice((None, "", "h_1", "H 1", "H2", "h1")),
            "problem": problem,
        }

    def _declaration(self):
        chance = self._chance
        rules = [{"when": chance.choice(_TESTS), "config": self.config()} for _ in range(chance.randrange(3))]
        rules.append({"config": self.config() | {"t": 1}})
        nearest = {"fields": chance.sample("mn", chance.randint(1, 2))}
        nearest["distance"] = chance.choice(("euclidean", "manhattan", "ratio"))
        return {
            "problem": {"m": "int", "n": "int", "dtype": DTYPES, "flag": [True, False], "label": "str"},
            "params": {"t": [1, 2, 4], "inst": {"table": "table.csv"}, "fast": [True, False]},
            "let": {"even": "m % 2 == 0", "tile": "1 if t is None else t"},
            "applies": chance.choice([True] * 30 + _TESTS),
            "valid": chance.sample(_VALID, chance.randrange(3)),
            "default": "compiler" if self._compiler_chooses else rules,
            "workspace": chance.choice([0, 0, *_SIZES]),
            "kernels": [self._kernel(when) for when in (True, chance.choice([*_TESTS, "tile > 1", False]))],
            **({"nearest": nearest} if chance.random() < 0.6 else {}),
            **(
                {
                    "arguments": [{"x": chance.choice(("pointer", "*fp16"))}, {"y": "float"}],
                    "strided": ["x"] * chance.randrange(2),
                }
                if self._has_args
                else {}
            ),
        }

    def _kernel(self, when):
        chance = self._chance
        defines = [chance.choice(_DEFINES), chance.choice(_TUNED_DEFINES)]
        structure = {
            "struct": [{"u8": "flag"}, {"struct": [{"pointer": "x"}, {"f16": "y"}]}, {"i32": chance.choice(_ARGS)}]
        }
        is_special = self.format_version == 3 and chance.random() < 0.3
        return {
            "source": "a.hip",
            "when": when,
            "defines": {f"D{n}": f"${{{each}}}" for n, each in enumerate(defines)},
            "shared_bytes": chance.choice(_SHARED),
            **({"entry": "k"} if chance.random() < 0.5 else {}),
            **({"grid": grid} if (grid := chance.sample(_SIZES, chance.choice((0, 1, 1, 2, 3)))) else {}),
            **({"block": block} if (block := chance.choice(_BLOCKS)) else {}),
            **({"args": ["x", "workspace", "y", chance.choice(_ARGS), structure]} if self._has_args else {}),
            **({"cooperative": chance.choice([True, *_TESTS])} if is_special else {}),
            **({"cluster": chance.choice(_CLUSTERS)} if is_special and chance.random() < 0.5 else {}),
        }

    def _tuning(self):
        chance = self._chance
        compiled_in = {text for kernel in self.declaration["kernels"] for text in kernel["defines"].values()}
        sizes = [*SIZES, *chance.sample(EDGES, 2)]
        models = ["", "H 1", "h2"] if self.format_version == 3 else [""]
        lines = ["arch,num_cu,m,n,dtype,flag,label,t,inst,fast,time_ms,gpu"]
        for time in range(1, chance.choice((1, 5, 20, 80))):
            cells = [
                chance.choice(self._tuned_on),
                chance.choice(("", "", 10, 30, 45)),
                chance.choice(sizes + ([] if "${m}" in compiled_in else [""])),
                chance.choice([*sizes, ""]),
                chance.choice(("", "", "", "", *DTYPES)),
                chance.choice(("", "", "", True, False)),
                chance.choice("ab" if "${label}" in compiled_in else ("", "", "", "", "a")),
            ]
            lines.append(",".join(map(str, [*cells, *self.config().values(), time, chance.choice(models)])))
        return "\n".join(lines) + "\n" if lines[1:] else None

    def _describe(self, code):
        """What an object asks of a launch."""
        chance = random.Random(f"{self._seed}/{code}")
        facts = {"lds_bytes": chance.choice((0, 0, 1024, 5536, 6560))}
        if self.format_version == 3:
            facts["max_threads"] = chance.choice((0, 128, 1024, 1024))
            facts["block"] = chance.choice([()] * 6 + [(64,), (8, 8, 1)])
            facts["shared_bytes"] = chance.choice((0, 0, 8192))
            facts["tensor_memory"] = chance.choice([0] * 20 + [512, 513])
            facts["cluster"] = chance.choice([()] * 20 + [(2, 1, 1), (1, 2, 1), (4, 4, 2)])
            facts["max_grid"] = chance.choice([()] * 10 + [(3, 1, 1)])
            facts["lds_padding"] = chance.choice((0, 0, 4))
            last = Argument(
                24, chance.choice((1, 4, 4, 8)), chance.choice(("", "signed", "unsigned")), chance.choice((0, 0, 0, 2))
            )
            facts["global_scratch"] = chance.choice([0] * 6 + [128, 2**60])
            facts["blocks_per_program"] = chance.choice([0] * 20 + [2])
            facts["cooperative"] = chance.choice((0, 0, 0, 1))
            added = Argument(64, 8, "scratch" if facts["global_scratch"] else "null")
            first = Argument(0, 8, element="f32", max_bytes=chance.choice((0, 2**31 - 1)))
            facts["args"] = (first, Argument(8, 8, "pointer"), Argument(16, 4), last, Argument(32, 32), added)
        return facts

    def _build(self, arch):
        """None where kbake refuses the declaration. The planner is told nothing of the objects, so that it leaves in
        what selection has to pass over."""
        table = "name,width,kind\nsmall,1,s\nwide,4,w\n"
        configs = self._chance.choice(("tuned", "tuned", "all"))
        try:
            plan = planning.plan(
                json.dumps(self.declaration),
                self.tuning,
                "m,n,dtype,flag,label\n4,,,,a\n",
                table=table,
                on=arch,
                configs=configs,
            )
        except kbake.KbakeError:
            return None
        parts = planning.parts_of(plan, self._describe)
        return as_format_1(parts) if self.format_version == 1 else parts


def as_format_1(parts):
    manifest, index, block = deepcopy(parts)
    del index["resources_version"], index["resource_numbers"], index["solver"]["arguments"]
    for kernel in index["solver"]["kernels"]:
        del kernel["args"], kernel["cluster"], kernel["cooperative"]
    return planning.Parts(manifest | {"format_version": 1}, index, block)


def odd_value(chance):
    texts = ["F16", "f32", "éÉ", "8", "8.0", "+8", "8,00", "08", "TRUE", "False", "1", "", "1,024", "+-8", "8.", " 8"]
    texts += ["\N{MINUS SIGN}4", "-4.00", str(HIGHEST), str(HIGHEST + 1), str(LOWEST), "0" * 19 + "1", "x" * 65537]
    return chance.choice(
        [chance.choice(texts), Text(chance.choice(texts)), Text(chance.choice(texts)), chance.choice((True, 1, 8))]
    )


# The names that these expressions may read are those of `Package`'s problem.
_NUMBERS = ["m", "n", "flag", "num_cu", "arch.wave_size", "True", "false", "0x1F", "0o17", "0b1_1", "1_0", "00"]
_TEXTS = [
    *("label", "arch.name", "arch.sramecc", "''", "'a'", '"ab"', "'a' \"b\"", "'''a'b'''", r"r'\n\''", "u'é'", "'#'"),
    *(r"'\n\t\\\''", r"'\x41\101\u00e9\U0001F600'", r"'\0'", r"'\q'", "'gfx9'"),
]
_ARITHMETIC = ["+", "-", "*", "//", "%", "&", "|", "<<", ">>"]
_COMPARISONS = ["==", "!=", "<", "<=", ">", ">="]
_STRAYS = [
    *"()[],.'\"\\#-+~/^ \t\n\r\f0_",
    "not ",
    " is ",
    " if ",
    " else ",
    " in ",
    "None",
    "**",
    "min",
    "lambda",
    "1.5",
    "b",
    "f",
    "\xa0",
]


def expression(chance, kind=None, depth=4):
    """Its parts are mostly of the right kind, "number", "text" or "list". Brackets are left out at random."""
    if kind is None or chance.random() < 0.04:
        kind = chance.choice(("number", "number", "text", "list", "none"))

    def part(of=None):
        text = expression(chance, of, depth - 1)
        return f"({text})" if chance.random() < 0.5 else text

    def items(of, fewest):
        found = [part(of) for _ in range(chance.randint(fewest, 4))]
        return ", ".join(found) + ("," if found and chance.random() < 0.3 else "")

    if kind == "none":
        return "None"
    if depth <= 0 or chance.random() < 0.15:
        return chance.choice(
            {"number": [*_NUMBERS, *map(str, EDGES)], "text": _TEXTS, "list": ["[]", "(1, 2)", "arch.features"]}[kind]
        )
    alike = chance.choice(("number", "number", "text", "list"))
    forms = [
        lambda: f"{part(kind)} if {part()} else {part(kind)}",
        lambda: chance.choice((" and ", " or ")).join(part(kind) for _ in range(chance.randint(2, 3))),
    ]
    if kind == "list":
        forms += [lambda: f"[{items(alike, 0)}]", lambda: f"({items(alike, 2)})", lambda: f"[{items(None, 1)}]"]
    elif kind == "text":
        forms += [lambda: f"{part('text')} + {part('text')}", lambda: f"str({part(alike)})"]
        forms += [lambda: f"repr({part(alike)})", lambda: f"repr({part(alike)} == {part(alike)})"]
    else:
        forms += [lambda: f"{part(kind)} {chance.choice(_ARITHMETIC)} {part(kind)}"] * 5
        forms += [
            lambda: f"{chance.choice(('-', '-', 'not '))}{part(kind)}",
            lambda: (
                part(alike)
                + "".join(f" {chance.choice(_COMPARISONS)} {part(alike)}" for _ in range(chance.randint(1, 2)))
            ),
            lambda: f"{part(alike)} {chance.choice(('in', 'not in'))} {part(chance.choice(('list', 'list', 'text')))}",
            lambda: f"{part()} is {chance.choice(('', 'not '))}None",
            lambda: f"{chance.choice(('min', 'max'))}({chance.choice((items(kind, 1), part('list')))})",
            lambda: chance.choice(
                (f"abs({part(kind)})", f"next_power_of_2({part(kind)})", f"ceil_div({part(kind)}, {part(kind)})")
            ),
            lambda: f"({part('text')}).startswith({part(chance.choice(('text', 'text', 'list')))})",
            lambda: f"startswith({part('text')}, {part('text')})",
        ]
    return chance.choice(forms)()


def mistyped(chance, text):
    at = chance.randrange(len(text) + 1)
    return text[:at] + chance.choice(["", *_STRAYS]) + text[at + chance.randrange(2) :]


def misshapen(chance, data):
    """A copy of plain data, in which one item somewhere is dropped, repeated or replaced."""
    if not isinstance(data, dict | list | tuple) or not data or chance.random() < 0.05:
        return chance.choice(
            [None, True, 0, 1, -1, 99, 2**40, 0.5, "", "m", "t", "nobody", "f16", [], [0], ["m"], {}, {"k": 0}]
        )
    copy = dict(data) if isinstance(data, dict) else list(data)
    key = chance.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
    if chance.random() < 0.07:
        del copy[key]
    elif chance.random() < 0.05 and isinstance(copy, list):
        copy.append(copy[key])
    else:
        copy[key] = misshapen(chance, copy[key])
    return copy
