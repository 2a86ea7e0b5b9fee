"""Inputs that other builders make, and the flags that a package gives to every kernel."""

import pytest

from harness import assembly, hip, opencl

HEAD = "import kbake\nenv = Environment(tools=[kbake.generate])\n"


def copying(target, source="value.in"):
    return f"made = env.Command('{target}', '{source}', Copy('$TARGET', '$SOURCE'))\n"


def declare(project, sconstruct):
    project.write("SConstruct", HEAD + sconstruct)
    project.write("value.in", "#define V 1\n")
    return project.solver(
        "k", "kernels: [{source: k.hip, include: [../../made]}]", k_hip=hip("k", "V", '#include "v.h"')
    )


@pytest.mark.parametrize(
    "sconstruct",
    [
        copying("made/v.h") + "env.KernelPackage('lib', '1', depends=[made])",
        "env.KernelPackage('lib', '1', depends='made/v.h')\n" + copying("made/v.h"),
        "archives = env.KernelPackage('lib', '1')\n" + copying("made/v.h") + "env.Depends(archives, made)",
        "archives = env.KernelPackage('lib', '1')\n" + copying("made/v.h") + "env.Requires(archives, made)",
        copying("made/v.h") + "env.KernelPackage('lib', '1')\nenv.Depends(env.Alias('package'), made)",
        copying("build/generated/v.h") + "env.KernelPackage('lib', '1', include=['build/generated'])",
        "env.KernelPackage('lib', '1')\n" + copying("kernels/k/v.h"),
    ],
)
def test_a_generated_header_is_made_first_and_an_edit_reaches_the_archive_in_the_same_run(project, sconstruct):
    assert declare(project, sconstruct).build().compiled == ["k default"]
    before = project.archive().read_bytes()
    assert project.scons("-q").status == 0
    project.write("value.in", "#define V 2\n")
    assert project.scons("-q").status == 1
    assert "would write dist/" in project.build("-n").stdout
    assert project.build().compiled == ["k default"]
    assert project.archive().read_bytes() != before
    assert project.build().report["ran"] == []


def test_sources_declarations_and_tuning_can_be_generated_too(scale):
    for name in ("scale.hip", "solver.yaml", "tuning/gfx90a.csv"):
        (scale.root / "kernels/scale" / name).rename(scale.root / name.replace("/", "-"))
        scale.append("SConstruct", copying(f"kernels/scale/{name}", name.replace("/", "-")))
    scale.build("-n")
    assert scale.build("compile").compiled == ["scale 1", "scale 2"]
    scale.append("tuning-gfx90a.csv", "gfx90a,104,8,3,\n")
    (name,) = (each for each in scale.build("list").stdout.splitlines() if ".cu104.3-" in each)
    assert scale.build(name).compiled == ["scale 3"]


def test_a_failed_input_stops_the_package_and_what_uses_an_archive_is_no_input(project):
    sconstruct = """
archives = env.KernelPackage('lib', '1', depends='made/v.h', include=['made'])
env.Command('made/v.h', 'value.in', 'grep V $SOURCE > $TARGET')
env.Command('made/embedded.h', archives, 'cksum $SOURCE > $TARGET')
"""
    declare(project, sconstruct).build("made/embedded.h")
    project.write("value.in", "nothing")
    assert not project.scons("-k").refused("made/v.h").report["ran"]


def test_the_packages_flags_reach_every_kernel_before_its_own(project):
    arguments = "include=['common'], defines={'A': 1, 'B': 'float', 'C': None}, options={'hip': ['-std=c++20', '-O1']}"
    project.write("SConstruct", f"{HEAD}env.KernelPackage('lib', '1', {arguments})")
    project.write("common/v.h", "#define V 1\n")
    project.write("common/v.inc", "s_nop A\n")
    checks = "#include <v.h>\nstatic_assert(__cplusplus >= 202002 && A == 2 && C == 1 && sizeof(B) == 4 && V == 1);"
    checks += "\n#ifdef __OPTIMIZE__\n#error its own options come last\n#endif"
    own = "include: [own], defines: {A: 2}, options: [-O0, -Werror]"
    project.solver("hip", f"kernels: [{{source: k.hip, {own}}}]", k_hip=hip("k", "1", checks), own__v_h="#error\n")
    project.solver("cl", "kernels: [{source: k.cl}]", k_cl=opencl("k", "A + V", "#include <v.h>"))
    project.solver("s", "kernels: [{source: k.s}]", k_s=assembly("k", '.include "v.inc"'))
    assert len(project.build().compiled) == 3
    project.replace("SConstruct", "'A': 1", "'A': 3")
    assert project.build().compiled == ["cl default", "s default"]
    project.assert_as_clean()


@pytest.mark.parametrize(
    ("argument", "words"),
    [
        ("options=['-O2']", "a list for each language"),
        ("options={'hpi': []}", "hpi"),
        ("options={'hip': '-O2 -g'}", "one argument in each item"),
        ("defines=['A']", "give a dict"),
        ("defines={'A B': 1}", "not a macro name"),
        ("defines={'A': 0.5}", "give an integer"),
        ("include=[3]", "bad include 3"),
        ("depends=[3]", "bad depends 3"),
    ],
)
def test_a_bad_argument_is_one_message(scale, argument, words):
    scale.replace("SConstruct", 'license="MIT"', argument)
    scale.scons().refused(words)


def reading(project, made, header, more=""):
    project.write("SConstruct", HEAD + made + f"env.KernelPackage('lib', '1.0'{more})\n")
    project.write("value.in", "#define V 1\n")
    return project.solver("k", "kernels: [{source: k.hip}]", k_hip=hip("k", "V", f'#include "{header}"'))


@pytest.mark.parametrize(
    ("made", "header", "more"),
    [
        (copying("kernels/k/.values"), ".values", ""),
        (copying("made/v.ipp"), "v.ipp", ", include=['made']"),
        ("AlwaysBuild(Command(Dir('made'), [], 'mkdir -p made; cp value.in made/v.h'))\n", "v.h", ", include=['made']"),
    ],
    ids=["any name", "a header", "a folder"],
)
def test_what_is_made_in_the_packages_folders_needs_no_declaration(project, made, header, more):
    assert reading(project, made, header, more).build().report["compiled"] == 1
    project.write("value.in", "#define V 2\n")
    assert project.build().report["compiled"] == 1


def test_a_made_file_that_nobody_declared_never_ships_stale(project):
    reading(project, copying("elsewhere/v.h"), "../../elsewhere/v.h")
    project.scons().refused("elsewhere/v.h is made by another builder", "depends=")
    project.build("elsewhere/v.h")
    before = project.build() and project.archive().read_bytes()
    project.write("value.in", "#define V 2\n")
    project.scons().refused("elsewhere/v.h was made anew", "depends=")
    assert project.archive().read_bytes() == before
    assert project.build().report["compiled"] == 1


def test_a_source_that_is_made_in_a_variant_directory_is_found(project):
    project.write("SConstruct", "SConscript('src/SConscript', variant_dir='out', duplicate=False)\n")
    project.write("src/SConscript", HEAD + copying("made/k.hip") + "env.KernelPackage('lib', '1', source_dirs='made')")
    project.write("src/value.in", hip("k"))
    project.write("src/kernels/k/solver.yaml", "kernels: [{source: k.hip}]")
    assert project.build().report["compiled"] == 1
    project.write("src/value.in", hip("k", "2"))
    assert project.build().report["compiled"] == 1
