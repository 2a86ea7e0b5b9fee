"""Mistakes in declarations and variables: one message each, before any compile."""

import json

import pytest
import yaml
from jsonschema import Draft202012Validator

from harness import REPOSITORY, SCALE, hip

YAML = "kernels/scale/solver.yaml"
CSV = "kernels/scale/tuning/gfx90a.csv"
HEADER = "arch,num_cu,n,factor,time_ms\n"
LFS = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"
PROFILE = "num_cu: [8]\nwave_size: 64\nlds_bytes: 65536\n"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


def edited(old, new):
    assert old in SCALE
    return SCALE.replace(old, new)


MISTAKES = {
    "misspelt key": (
        YAML,
        edited("entry:", "entyr:"),
        "solver.yaml:8: kernels[0].entyr: unknown key 'entyr'; did you mean 'entry'",
    ),
    "misspelt required key": (
        YAML,
        edited("kernels:", "kernel:"),
        "solver.yaml:6: kernel: unknown key 'kernel'; did you",
    ),
    "wrong type": (
        YAML,
        edited("n: int", "n: integer"),
        "solver.yaml:2: problem.n: found 'integer'; use one of int, str",
    ),
    "not a mapping": (YAML, "- 1", "solver.yaml:1: found [1]; write a mapping"),
    "twice": (YAML, SCALE + "default: compiler\n", "solver.yaml:14: the key 'default' appears twice"),
    "tab": (YAML, edited("  n: int", "\tn: int"), "indent with spaces"),
    "comma in a list": (
        YAML,
        edited('"ceil_div(n, 64)"', "ceil_div(n, 64)"),
        "put quotes round an item that has a comma",
    ),
    "no-break space": (YAML, edited("default: ", "default:\xa0"), "solver.yaml:5: a no-break space in 'default:"),
    "half a character": (YAML, SCALE + 'description: "\\ud83d"', "solver.yaml:14: '\\ud83d' holds half of an escaped"),
    "half a character in a key": (YAML, SCALE + 'let: {"\\ude80": 1}', "solver.yaml:14: '\\ude80' holds half of"),
    "escape past Unicode": (YAML, SCALE + 'description: "\\UFFFFFFFF"', "solver.yaml:14: \\UFFFFFFFF is no character"),
    "half a character in an expression": (YAML, edited("${factor}", "${'\\ud83d'}"), "escapes half of a character"),
    "brace in a list": (YAML, SCALE + "    options: [-DX=${factor}]\n", "put quotes round an item that has a comma or"),
    "cut option": (YAML, SCALE + "    options: [-Wa,-x]\n", "kernels[0].options[0]: a comma cut '-Wa' short"),
    "unknown name": (YAML, edited("${factor}", "${factr}"), "defines.FACTOR: unknown name 'factr' in 'factr'; did you"),
    "missing source": (YAML, edited("scale.hip", "scal.hip"), "solver.yaml:7: kernels[0].source: no file 'scal.hip'"),
    "unknown language": (YAML, edited("scale.hip", "solver.yaml"), "add `language:`"),
    "no default": (YAML, edited("default: {factor: 1}\n", ""), "needs a `default`"),
    "default outside": (YAML, edited("{factor: 1}", "{factor: 7}"), "default.factor: '7' is not a declared value"),
    "default never valid": (
        YAML,
        SCALE + "valid: [factor > 1 and n > 0]",
        "solver.yaml:5: default: the default (factor=1) can never",
    ),
    "no default on the arch": (
        YAML,
        SCALE + "valid: [factor > 1 or arch.wave_size == 32]",
        "no default can be valid on gfx90a",
    ),
    "last rule": (YAML, edited("{factor: 1}", "[{when: n > 1, config: {factor: 1}}]"), "the last rule has a `when`"),
    "unguarded": (
        YAML,
        edited("{factor: 1}", "compiler").replace("[64]", "[factor]"),
        "None under `default: compiler`",
    ),
    "parameter in applies": (YAML, SCALE + "applies: factor > 1", "uses the parameter 'factor'"),
    "reserved": (YAML, SCALE + "let: {num_cu: 1}", "'num_cu' is a reserved word"),
    "cycle": (YAML, SCALE + "let: {a: b, b: a}", "refer to each other"),
    "arithmetic": (YAML, edited("${factor}", "${8 // (factor - 1)}"), "'8 // (factor - 1)': division by zero"),
    "aliases": (YAML, BOMB, "aliases written out"),
    "nesting": (YAML, "a: " + "[" * 100_000, "nested over 32 deep"),
    "size": (YAML, SCALE + "#" * (1 << 20), "over the limit of 1,048,576"),
    "empty": (YAML, "", "solver.yaml: the file is empty"),
    "pointer for a source": ("kernels/scale/scale.hip", LFS, "scale.hip: this is a Git LFS pointer"),
    "pointer for tuning": (CSV, LFS, "gfx90a.csv: this is a Git LFS pointer"),
    "UTF-16": (CSV, HEADER.encode("utf-16"), "save the file with the encoding UTF-8"),
    "row outside": (
        CSV,
        HEADER + "gfx90a,104,1,9,\n",
        "gfx90a.csv:2: factor: '9' is not a declared value; use one of 1, 2",
    ),
    "row's arch": (CSV, HEADER + "gfx90z,104,1,2,\n", "gfx90a.csv:2: arch: unknown arch 'gfx90z'"),
    "row's count": (CSV, HEADER + "gfx90a,0,1,2,\n", "gfx90a.csv:2: num_cu: found 0; the minimum is 1"),
    "thousands": (CSV, HEADER + 'gfx90a,104,"1,024",2,\n', "gfx90a.csv:2: n: '1,024' is not a 64-bit integer"),
    "decimal comma": (CSV, HEADER + "gfx90a,104,1,2,0,5\n", "gfx90a.csv:2: '5' stands under no column"),
    "column": (CSV, "arch,n,factr\n", "gfx90a.csv:1: unknown column 'factr'; did you mean 'factor'?"),
    "no header": (CSV, "gfx90a,104,1,2,\n", "found no header"),
    "disagreement": (CSV, HEADER + "gfx90a,,1,2,\ngfx90a,,1,3,\n", "gfx90a.csv:3: factor=3 disagrees with"),
    "error as a comment": (CSV, "n,arch,factor\n#DIV/0!,gfx90a,2\n", "gfx90a.csv:2: '#DIV/0!' is a spreadsheet's"),
    "quoted number": ("arch_profiles/gfx90a.yaml", PROFILE.replace("65536", "'65536'"), "an integer, without quotes"),
    "profile key": ("arch_profiles/gfx90a.yaml", PROFILE + "feature: []", "gfx90a.yaml:4: feature: unknown key"),
    "profile donor": (
        "arch_profiles/gfx90a.yaml",
        PROFILE + "tuning_from: gfx94",
        "tuning_from: cannot use 'gfx94'; did",
    ),
}


def assert_refused_early(project, run, *words):
    run.refused(*words)
    assert not list(project.root.glob("build/store/*"))
    assert not list(project.root.glob("dist/*"))


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_in_a_file(scale, mistake):
    path, content, words = MISTAKES[mistake]
    scale.write(path, content)
    assert_refused_early(scale, scale.scons(), words)


@pytest.mark.parametrize(
    ("argument", "words"),
    [
        ("arhc=gfx90a", "arhc=gfx90a: unknown variable; did you mean 'arch'?"),
        ("arch=gfx9999", "arch=gfx9999: unknown arch; add arch_profiles/gfx9999.yaml"),
        ("arch=gfx1100:xnack-", "gfx1100 has no xnack feature"),
        ("arch=gfx90a:xnack", "bad feature 'xnack'"),
        ("arch=", "add arch=gfx90a"),
        ("num_cu=many", "num_cu=many: give multiprocessor counts"),
        ("solver=scael", "did you mean 'scale'?"),
        ("exclude=scale", "no solver to build"),
        ("configs=tunde", "did you mean 'tuned'?"),
        ("version=1/2", "bad package version '1/2'"),
        ("clang=/nowhere/clang", "clang=/nowhere/clang: there is no such program"),
        ("clang=/bin/true", "clang=/bin/true: it is not clang"),
        ("device_libs=kernels", "device_libs=kernels: no ocml.bc there"),
        ("scale.gfx90a.cu104.9-000000000000", "take a name from `scons list`"),
    ],
)
def test_a_mistake_on_the_command_line(scale, argument, words):
    run = scale.scons(argument)
    assert_refused_early(scale, run, words)
    assert len(run.stderr.splitlines()) == 1


def test_mistakes_come_all_together(scale):
    scale.solver("other", "kernels: [{source: other.hip, grdi: 1}]")
    scale.write(YAML, edited("scale.hip", "gone.hip"))
    scale.append(CSV, "gfx90a,104,x,2,\ngfx90a,104,2,9,\n")
    run = scale.scons("arch=gfx90a,gfx942")
    assert_refused_early(scale, run, "4 mistakes", "'grdi'", "gfx90a.csv:3", "gfx90a.csv:4", "gone.hip")
    assert len(run.report["errors"]) == 1


def test_a_huge_space_is_free_to_declare_and_refused_whole(project):
    params = {name: list(range(1, 26)) for name in "abcdef"}
    project.solver(
        "k", f"params: {params}\ndefault: {dict.fromkeys(params, 1)}\nkernels: [{{source: k.hip}}]", k_hip=hip("k")
    )
    project.scons("configs=all").refused("244,140,625 targets, over the limit")
    assert project.build().report["compiled"] == 1


def test_files_as_spreadsheets_and_editors_save_them_give_the_same_archive(scale):
    scale.write(CSV, HEADER + "gfx90a,104,1024,2,0.5\ngfx90a,104,1024,3,0.75\ngfx90a,,,4,\n")
    scale.build()
    clean = scale.archive().read_bytes()
    scale.write(YAML, b"\xef\xbb\xbf" + SCALE.replace("\n", "\r\n").encode())
    for text in (
        "\ufeffTuning of scale, by arch;;;;\r\n;;;;\r\nArch;NUM CU;N;Factor;Time_ms\r\nGFX90A;104;1024;3;0,75\r\n"
        ";;;;\r\ngfx90a;104;1024,0;2;0,5\r\n\r\ngfx90a;;;4\r\n",
        'sep=\t\nfactor\tarch\tn\tnum_cu\ttime_ms\t\n"4"\tgfx90a\n 2 \tgfx90a\t1024\t104\t5E-01\t\n',
    ):
        scale.write(CSV, text.encode())
        scale.build()
        assert scale.archive().read_bytes() == clean


def test_a_character_that_json_escapes_as_two_surrogates_is_one_character(project):
    declaration = json.dumps({"description": "fast \N{ROCKET}", "kernels": [{"source": "k.hip"}]})
    project.solver("k", declaration, k_hip=hip("k")).build()
    assert project.manifest()["solvers"]["k"]["description"] == "fast \N{ROCKET}"


def test_yaml_types_only_plain_decimals_and_booleans(project):
    declaration = """
        problem: {mode: [on, 03200, 0x10, 1.10, true, 7, null]}
        kernels: [{source: k.hip, defines: {IS_TEXT: "${mode in ['on', '03200', '0x10', '1.10', 'null']}"}}]
    """
    project.solver("k", declaration, k_hip=hip("k", "IS_TEXT")).build()

    def object_of(mode):
        return project.open().select("k", problem={"mode": mode}).kernels[0].sha256

    assert len({object_of(mode) for mode in ("on", "03200", "0x10", "1.10", "null")}) == 1
    assert object_of(True) == object_of(7) != object_of("on")


@pytest.mark.parametrize(
    ("name", "files"), [("solver", "**/kernels/*/solver.yaml"), ("profile", "arch_profiles/*.yaml")]
)
def test_an_editor_can_check_the_shipped_files_with_the_schemas(name, files):
    schema = json.loads((REPOSITORY / f"site_scons/kbake/schemas/{name}.schema.json").read_text())
    Draft202012Validator.check_schema(schema)
    paths = [
        path for base in (REPOSITORY, *REPOSITORY.glob("examples/*")) for path in base.glob(files.removeprefix("**/"))
    ]
    assert len(paths) > 30
    for path in paths:
        Draft202012Validator(schema).validate(yaml.safe_load(path.read_text()))
    assert not Draft202012Validator(schema).is_valid({"kernel": []})


TABLE = """
    params: {i: {table: instances.csv}}
    default: {i: a}
    kernels: [{source: k.hip, options: ["${'' if %s else '--misread'}"]}]
"""


def test_numbers_that_a_spreadsheet_has_formatted_are_not_taken_as_text(project):
    cells = ["1,024", "1.024", "1\xa0024", "1024.0", "1024,00", "1.024E+03", "(1)", "1-", "\uff13", "8 m", "#REF!"]
    rows = "".join(f"{name};{cell}\n" for name, cell in zip("abcdefghijk", cells, strict=True))
    project.solver("k", TABLE % "true", k_hip=hip("k"), instances_csv="name;tile\n" + rows)
    run = project.scons().refused("instances.csv:2: tile: '1,024' looks like a number")
    assert run.stderr.count("put single quotes round text") == len(cells)


def test_text_in_an_instance_table_stays_text(project):
    holds = "[i.pad, i.shape, i.scale, i.mode] == [-1, '4,128', '1.0', 'auto']"
    table = "name;pad;shape;scale;mode\na;\N{MINUS SIGN}1;'4,128';1.0;auto\nb;0;4,8;0.5;4\n"
    project.solver("k", TABLE % holds, k_hip=hip("k"), instances_csv=table).build()
