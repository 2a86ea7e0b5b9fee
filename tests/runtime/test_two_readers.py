"""The C and the Python reader give the same answer, or the same kind of error.

KBAKE_TEST_SEED chooses the generated cases, and KBAKE_TEST_SCALE multiplies their number.
"""

import json
import os
import random
from collections import Counter
from itertools import product

import pytest

import kbake
import planning
import random_packages
from c_library import Calls, run
from kbake.model.expression import Expression, Scope
from kbake.model.target import PROCESSORS
from kbake.model.version import age_order
from random_packages import EDGES, Package
from rewriting import FORMAT_2, FORMAT_3, RELEASED

SEED = os.environ.get("KBAKE_TEST_SEED", "1")
SCALE = int(os.environ.get("KBAKE_TEST_SCALE", 1))
ORIGINS = {"tuned", "borrowed", "nearest", "default", "packaged"}
REFUSALS = {"not applicable", "no kernel", "bad argument", "expression failed"}

# Python's parser warns of an unknown escape, and of a keyword that touches a number.
pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore:invalid:DeprecationWarning")


@pytest.fixture
def chance(request):
    return random.Random(f"{SEED}/{request.node.name}")


def ask_each_way(calls, package):
    query = package.query()
    calls.select(**query)
    calls.candidates(**query)
    calls.select(**query, config=package.config())


def test_generated_declarations_and_queries(sanitized, tmp_path, chance):
    calls, versions = Calls(), set()
    for number in range(90 * SCALE):
        package = Package(f"{SEED}/{number}")
        calls.open(package.write(tmp_path / str(number)), note=package.declaration)
        versions.update(parts.manifest["format_version"] for parts in package.parts)
        for _ in range(25):
            ask_each_way(calls, package)
            calls.select(**package.query())
        calls.select(**package.query(), config={})
        calls.select(
            **package.query(), config=package.config() | {chance.choice("tx"): random_packages.odd_value(chance)}
        )
        calls.candidates("other", **package.query())
    kinds = calls.compare(sanitized)
    assert versions == {1, 3}
    assert all(kinds[each] >= 10 for each in ORIGINS | REFUSALS), kinds


def test_real_archives_of_every_format(sanitized, library):
    calls = Calls()
    for path, n, count in product((RELEASED, FORMAT_2, FORMAT_3), (1, 1024, 2**40), (None, 104, 110)):
        calls.open(path)
        calls.select("scale", num_cu=count, problem={"n": n})
        calls.candidates("scale", num_cu=count, problem={"n": n})
    calls.open(library.root / "dist")
    for arch, dtype, m in product(("gfx90a:xnack+", "gfx1010"), ("f16", "f32"), (0, 1, 1024, 2**31)):
        calls.candidates("gemm", arch=arch, num_cu=104, problem={"dtype": dtype, "m": m, "n": 1024, "k": 8192})
        calls.select("saxpy", arch=arch, problem={"count": m})
        calls.select("fill", arch=arch, problem={"count": m})
    assert set(calls.compare(sanitized)) >= {"tuned", "default", "not applicable"}


@pytest.mark.parametrize("distance", ["euclidean", "manhattan", "ratio"])
def test_the_order_of_nearest_rows_with_ties_and_huge_distances(sanitized, tmp_path, chance, distance):
    """Each row has a config of its own, so `candidates` shows the whole order."""
    declaration = {"problem": dict.fromkeys("mnk", "int"), "params": {"row": "int"}, "default": {"row": 0}}
    declaration |= {"nearest": {"fields": [*"mnk"], "distance": distance}, "kernels": [{"source": "a.hip"}]}
    calls = Calls()
    for number, sizes in enumerate([range(-1, 5), [2**n for n in range(6)], EDGES, range(2**62, 2**62 + 4)] * SCALE):
        places = [["gfx90a", "gfx90a", "gfx908"], ["", 100, 104, 108], *[[*sizes, *sizes, ""]] * 3]
        rows = [",".join(map(str, [*map(chance.choice, places), row, row])) for row in range(1, 150)]
        plan = planning.plan(json.dumps(declaration), "\n".join(["arch,num_cu,m,n,k,row,time_ms", *rows]))
        calls.open(planning.parts_of(plan).write(tmp_path / f"{number}.kbake"))
        for _ in range(4):
            calls.candidates(num_cu=104, problem={name: chance.choice(sizes) for name in "mnk"})
    assert calls.compare(sanitized)["nearest"]


class Calculator:
    """Writes archives whose one kernel takes the value of any text as its argument."""

    def __init__(self, folder):
        problem = {"m": "int", "n": "int", "flag": [True, False], "label": "str"}
        plan = planning.plan(json.dumps({"problem": problem, "kernels": [{"source": "a.hip", "args": [0]}]}))
        self._parts = planning.parts_of(plan, lambda code: {"args": [(0, 8, "signed")]})
        self._parts.manifest["profile"]["features"] = ["mfma", "a"]
        self.known = plan.arch.values | {"arch.features": ("mfma", "a"), "num_cu": 104}
        self._folder = folder
        self.calls = Calls()

    def open(self, text, **lets):
        solver = self._parts.index["solver"]
        solver["let"], solver["kernels"][0]["args"] = lets, [("", "expression", text)]
        self.calls.open(self._parts.write(self._folder / f"{len(self.calls.calls)}.kbake"), note=(text, lets))

    def compute(self, text, **problem):
        """A value that is no integer is seen through a comparison with what Python gives."""
        problem = {"m": 3, "n": -5, "flag": True, "label": "ab"} | problem
        try:
            value = Expression(text).value(Scope({}, self.known | problem))
        except kbake.KbakeError:
            value = 0
        self.open("e" if isinstance(value, int) else f"e == {value!r}", e=text)
        self.calls.select(problem=problem)


def test_every_operator_at_the_edges_of_64_bits(sanitized, tmp_path):
    calculator = Calculator(tmp_path)
    operators = ("+", "-", "*", "//", "%", "&", "|", "<<", ">>", "<", ">=")
    for text in [*(f"m {each} n" for each in operators), "ceil_div(m, n)", "abs(m) + -n", "next_power_of_2(m)"]:
        calculator.open(text)
        for m, n in product(EDGES, EDGES):
            calculator.calls.select(problem={"m": m, "n": n, "flag": True, "label": ""})
    kinds = calculator.calls.compare(sanitized)
    assert min(kinds["default"], kinds["expression failed"]) > 500


def test_generated_and_mistyped_expressions(sanitized, tmp_path, chance):
    calculator = Calculator(tmp_path)
    for _ in range(1000 * SCALE):
        text = random_packages.expression(chance, depth=chance.randint(1, 3))
        text = random_packages.mistyped(chance, text) if chance.random() < 0.3 else text
        calculator.compute(text, m=chance.choice(EDGES), label=chance.choice(random_packages.LABELS))
    kinds = calculator.calls.compare(sanitized)
    assert min(kinds["default"], kinds["expression failed"], kinds["bad archive"]) > 50, kinds


def test_odd_spellings_and_the_limits_of_an_expression(sanitized, tmp_path):
    calculator = Calculator(tmp_path)
    texts = [
        *(
            "",
            " ",
            "()",
            "1,",
            ",",
            "(1,,)",
            "1 # note",
            "(1 # note\r + 2)",
            "1 \\\r + 2",
            "1\r2",
            "1\n+2",
            "\xa01\u2003",
        ),
        *("-9223372036854775808", "-(9223372036854775808)", "9223372036854775808", "--9223372036854775808", "-True"),
        *(
            "0 - 9223372036854775808",
            "0x_f",
            "0_0",
            "01",
            "1__0",
            "1_",
            "0x",
            "1e3",
            "1j",
            "1.",
            "1if m else 2",
            "m.n.k",
        ),
        *("(min)(1, 2)", "(arch).name", "arch . name", "min()", "min([])", "min([[1]])", "abs(1, 2)", "min(*m)", "+1"),
        *("None is m", "m is (None)", "m is None is None", "1 < 2 is not None", "1 + not 2", "not 1 in [1]", "m not 1"),
        *(
            "[None] <= [None]",
            "[None] < [1]",
            "[1, 'a'] < [2, 3]",
            "label.startswith(('x', 'a', 1))",
            "label.startswith",
        ),
        *(r"'\777'", r"'\ud800'", r"'\x4'", r"'\U00110000'", "'a\\", "'''a\rb'''", "b'a'", "f'a'", "ur'a'", "'a\0'"),
        *(f"{'(' * depth}1{')' * depth}" for depth in (150, 201)),
        *(f"{start * depth}m" for start in ("-", "not ", "1 + ", "1 if m else ") for depth in (64, 65, 300)),
        *(f"{'-' * depth}{end}" for end in ("1", "(m < n < 1)", "(m is not None)") for depth in range(63, 67)),
        *(f"min({'1,' * count})" for count in (64, 65)),
        *(f"'{'é' * length}'" for length in (4094, 4095)),
    ]
    for text in texts:
        calculator.compute(text)
    for length in (32768, 32769):
        calculator.open("label + label == ''")
        calculator.calls.select(problem={"m": 0, "n": 0, "flag": True, "label": "é" * length})
    chains = [{f"a{n}": f"a{n + 1}" for n in range(depth)} | {f"a{depth}": "1"} for depth in (127, 128)]
    doubles = [{f"a{n}": f"a{n + 1} + a{n + 1}" for n in range(depth)} | {f"a{depth}": "1"} for depth in (11, 12, 60)]
    for lets in (*chains, *doubles, {"a0": "a1", "a1": "a0"}):
        calculator.open("a0", **lets)
        calculator.calls.select(problem={"m": 0, "n": 0, "flag": True, "label": ""})
    assert set(calculator.calls.compare(sanitized)) >= {"default", "expression failed", "bad archive"}


def test_spellings_that_need_unicodes_tables_are_stored_without_them(sanitized, tmp_path):
    applies = "label == '\\N{GREEK SMALL LETTER ALPHA}' and \N{FULLWIDTH LATIN SMALL LETTER M} > 0"
    declaration = {"problem": {"m": "int", "label": "str"}, "applies": applies, "kernels": [{"source": "a.hip"}]}
    calls = Calls()
    calls.open(planning.parts_of(planning.plan(json.dumps(declaration))).write(tmp_path / "a.kbake"))
    for label in ("a", "\N{GREEK SMALL LETTER ALPHA}"):
        calls.select(problem={"m": 1, "label": label})
    assert +calls.compare(sanitized) == {"default": 1, "not applicable": 1}


def test_arguments_that_are_paired_by_name(sanitized, tmp_path):
    plan = planning.plan("{problem: {n: int}, kernels: [{source: a.hip}]}")
    slots = [(0, 8, "pointer", 16, "x"), (8, 4, "signed", 16, "size"), (16, 8, "null", 0, "scratch")]
    parts = planning.parts_of(plan, lambda code: {"args": slots})
    parts.index["solver"]["arguments"] = [("out", "")]
    calls = Calls()
    for number, names in enumerate([("size", "x"), ("size", "y"), ("size", "size"), ("size",), ("", "x")]):
        items = [(name, *item) for name, item in zip(names, [("expression", "n"), ("caller", "out")], strict=False)]
        parts.index["solver"]["kernels"][0]["args"] = items
        calls.open(parts.write(tmp_path / f"{number}.kbake"))
        for n in (32, 33, 2**31):
            calls.select(problem={"n": n})
    assert +calls.compare(sanitized) == {"default": 1, "not applicable": 2, "bad archive": 12}


def test_every_processor_and_spelling_of_a_target_id(sanitized, tmp_path):
    revisions = (70, 72, 75, 80, 86, 87, 89, 90, "90a", 100, "100a", "100f", 101, 103, "103f", 110, "120f", 121, "09")
    nvidia = [f"sm_{each}" for each in revisions]
    features = ["", ":xnack-", ":sramecc+", ":xnack+:sramecc-"]
    parts = planning.parts_of(planning.plan("kernels: [{source: a.hip}]"))
    parts.index["solver"]["workspace"] = (
        "(arch.xnack == 'any') + 2 * (arch.sramecc == 'any') + 4 * (arch.vendor < 'b')"
        " + 10 * arch.minor + 100 * arch.major + 10000 * arch.capability"
    )
    calls = Calls()
    unknown = [
        "gfx9999",
        "gfx9",
        "gfx99999",
        "gfx090",
        "gfx9a0",
        "gfx90z",
        "gfx9-",
        "gfx9-44-generic",
        "gfx123-generic",
    ]
    for processor in [*PROCESSORS, *nvidia, *unknown]:
        parts.manifest["arch"] = processor
        calls.open(parts.write(tmp_path / f"{processor}.kbake"))
        for device in [processor + each for each in features] + (nvidia if processor in nvidia else []):
            calls.select(arch=device)
    calls.open(tmp_path)
    odd = [" GFX90A:XNACK- ", "amdgcn-amd-amdhsa--gfx942", "gfx90a:", "gfx90a:xnack", "gfx90a:xnack-:xnack-", "g", ""]
    for device in [*nvidia, *odd, "gfx90a:xnack-+", "gfx1250:xnack-:xnack+", "90a", "g" * 41, "g" * 42, "gfx9", None]:
        calls.select(arch=device)
    assert set(calls.compare(sanitized)) >= {"default", "no kernel", "bad argument"}


def test_the_order_of_versions(sanitized, chance):
    parts = ["1", "2", "10", "0", "007", ".1", ".0", ".", "-", "_", "~", "+", "a", "RC", "beta", "pre", "preview", "c"]
    parts += ["post", "r", "dev", ".dev1", "nightly", "nightly.", "20260131", "-20260131", "x", "v", "9" * 30]

    def version():
        return chance.choice(("1", "1", "1.0", "v1", "1.2", "x")) + "".join(
            chance.choices(parts, k=chance.randrange(5))
        )

    for _ in range(SCALE):
        pairs = [(version(), version()) for _ in range(6000)]
        orders = run(sanitized / "tests/compare_versions", *(each for pair in pairs for each in pair)).split()
        for (a, b), order in zip(pairs, orders, strict=True):
            assert int(order) == (age_order(a) > age_order(b)) - (age_order(a) < age_order(b)), (a, b)


def test_files_folders_and_installed_names(sanitized, tmp_path, monkeypatch):
    parts = planning.parts_of(planning.plan("kernels: [{source: a.hip}]"))

    def put(folder, name, *versions, arch="gfx90a"):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        for version in versions:
            parts.manifest.update(package={"name": name, "version": version}, arch=arch)
            parts.write(tmp_path / folder / f"{name}-{version}-{arch}.kbake")

    put("home/kbake/mylib", "mylib", "1.9", "1.10", "1.10rc1")
    put("home/kbake/mylib", "mylib", "1.9", arch="gfx942")
    put("data/kbake/mylib", "mylib", "2.0")
    put("data/kbake/shadowed", "shadowed", "1")
    put("data/kbake/local", "local", "1")
    put("local", "local", "2")
    put("mixed", "mylib", "1", "2")
    put("mixed", "other", "1")
    put("relative/kbake/unseen", "unseen", "1")
    for folder in ("shadowed", "empty"):
        (tmp_path / folder).mkdir()
    (tmp_path / "local/.hidden.kbake").write_text("not read")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_DATA_DIRS", f"relative::{tmp_path}/data/")
    paths = [
        None,
        "mylib",
        "shadowed",
        "local",
        "./shadowed",
        "empty",
        "unseen",
        "mixed",
        "mixed/other-1-gfx90a.kbake",
        "no.kbake",
        "",
    ]
    calls = Calls()
    for arguments in product(paths, (None, "mylib", "local"), (None, "1", "1.9", "2.0")):
        calls.open(*arguments)
        calls.select(arch="gfx942")
    assert set(calls.compare(sanitized)) >= {"default", "no kernel", "bad archive", "bad argument"}


def test_files_that_are_no_archives_or_are_cut_short(sanitized, tmp_path, chance):
    whole = FORMAT_2.read_bytes()
    contents = [b"", b"PK", b"\x7fELF", b"version https://git-lfs.github.com/spec/v1\n", b"PK\5\6" + bytes(18)]
    calls = Calls()
    for number, content in enumerate(contents + [whole[: chance.randrange(len(whole))] for _ in range(50)]):
        (path := tmp_path / f"{number}.kbake").write_bytes(content)
        calls.open(path)
        calls.select("scale", problem={"n": 1})
    assert +calls.compare(sanitized) == {"bad archive": 55}
    assert "run `git lfs pull`" in calls.in_c(sanitized)[6].message


def test_a_changed_byte_gives_the_right_answer_or_is_reported(sanitized, tmp_path, chance):
    """The two ZIP libraries check different ones of the header fields that neither needs."""
    calls, right = Calls(), Calls()
    for source in (RELEASED, FORMAT_2):
        whole = source.read_bytes()
        for at in chance.sample(range(len(whole)), 200):
            path = tmp_path / f"{at}-{source.name}"
            path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << chance.randrange(8)]) + whole[at + 1 :])
            for each, opened in ((calls, path), (right, source)):
                each.open(opened)
                each.candidates("scale", problem={"n": 1024})
    pairs = Counter()
    for (call, python, c), expected in zip(calls.side_by_side(sanitized), right.in_c(sanitized), strict=True):
        assert all(each.status == "bad archive" or each.agrees_with(expected) for each in (python, c)), call
        pairs[python.status == c.status] += 1
    assert pairs[False] < pairs[True] / 20


def test_wrong_shapes_behind_right_checksums(sanitized, tmp_path, chance):
    """The C reader checks a whole index at once, so it may report a fault that Python has not come to."""
    calls, right = Calls(), Calls()
    for number in range(12 * SCALE):
        package = Package(f"{SEED}/{number}")
        for parts in package.parts[:1]:
            sound = parts.write(tmp_path / f"{number}.kbake")
            for attempt in range(40):
                key = chance.choice(["manifest", "manifest", "solver", "solver", "solver", *parts.index])
                if key == "manifest":
                    manifest = random_packages.misshapen(chance, parts.manifest)
                    changed = parts._replace(manifest=manifest if isinstance(manifest, dict) else {})
                else:
                    changed = parts._replace(
                        index=parts.index | {key: random_packages.misshapen(chance, parts.index[key])}
                    )
                query = package.query() | {"arch": None}
                for each, path in ((calls, changed.write(tmp_path / f"{number}-{attempt}.kbake")), (right, sound)):
                    each.open(path, note=key)
                    each.select(**query)
                    each.candidates(**query)
    kinds = Counter()
    for (call, python, c), expected in zip(calls.side_by_side(sanitized), right.in_c(sanitized), strict=True):
        is_unneeded_part = python.status == "bad archive" and c.agrees_with(expected)
        assert c.agrees_with(python) or c.status == "bad archive" or is_unneeded_part, (call, python, c)
        kinds[python.status, c.status] += 1
    assert min(kinds["ok", "ok"], kinds["bad archive", "bad archive"]) > 100
