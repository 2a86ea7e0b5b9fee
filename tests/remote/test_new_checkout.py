"""A new checkout with last night's cache starts no compiler, and still notices every change."""

import shutil

import pytest

import needs
from harness import hip, opencl
from with_triton import TritonProject

ALL = "configs=all"


@pytest.fixture
def cache(tmp_path):
    return f"cache={tmp_path}/cache"


def logging_compiler(project, tmp_path):
    """Gives a function that counts, and then forgets, the runs of the compiler on a kernel's source."""
    log = tmp_path / "runs"
    body = f'case " $* " in *.hip" "*|*.cl" "*) echo >> {log};; esac\nexec {needs.zig()} clang "$@"'
    (wrapper := tmp_path / "clang").write_text(f"#!/bin/sh\n{body}\n"), wrapper.chmod(0o755), log.touch()
    project.variables["clang"] = wrapper

    def runs():
        count = len(log.read_text())
        log.write_text("")
        return count

    return runs


def test_a_hit_runs_no_compiler_and_a_header_that_hides_another_is_noticed(scale, tmp_path, cache):
    runs = logging_compiler(scale, tmp_path)
    scale.write("kernels/include/names.h", "typedef int number;\n")
    source = '#include "names.h"\ntemplate <class T> __attribute__((global)) void k(T *x) { *x = 1; }\n'
    source += "template __attribute__((global)) void k<int>(int *);\n"
    scale.solver("alias", "kernels: [{source: k.hip, entry: k<number>, include: ../include}]", k_hip=source)
    scale.build(cache, ALL), runs()
    other = scale.copy(tmp_path / "some/other/place")
    assert (other.build(cache, ALL).compiled, runs()) == ([], 0)
    assert other.archive().read_bytes() == scale.archive().read_bytes()

    hidden = scale.copy(tmp_path / "hidden")
    hidden.write("kernels/scale/outer.h", "#define BIAS 11\n")
    assert hidden.build(cache).compiled == ["scale 1", "scale 2"]
    hidden.assert_as_clean(), runs()
    for checkout in (scale, hidden):  # the cache has both branches
        shutil.rmtree(checkout.root / "build")
        assert (checkout.build(cache).compiled, runs()) == ([], 0)

    other.write("kernels/scale/outer.h", "#define BIAS 12\n")  # its ledger came from the cache
    assert other.build(cache).compiled == ["scale 1", "scale 2"]


def test_a_job_whose_object_has_left_the_cache_is_compiled(scale, tmp_path, cache):
    scale.build(cache)
    for path in (tmp_path / "cache").glob("*/*"):
        if b"\x7fELF" in path.read_bytes():
            path.unlink()
    assert scale.copy(tmp_path / "other").build(cache).compiled == ["scale 1", "scale 2"]


def test_a_path_that_is_spelt_out_does_not_move_with_the_checkout(project, tmp_path, cache):
    project.write("value.h", "#define V 1\n"), project.write("value.txt", "1")
    project.solver("c", "kernels: [{source: k.hip}]", k_hip=hip("k", "V", f'#include "{project.root}/value.h"'))
    half = len(root := str(project.root)) // 2
    for name, path in (("whole", repr(root)), ("joined", f"{root[:half]!r} + {root[half:]!r}")):
        script = f"print({opencl(name, 'V')!r}.replace('V', open({path} + '/value.txt').read()))"
        project.solver(name, "kernels: [{source: k.cl, generator: {command: [python3, g.py]}}]", g_py=script)
    project.build(cache)
    other = project.copy(tmp_path / "other")
    project.write("value.h", "#define V 2\n"), project.write("value.txt", "2")
    assert len(other.build(cache).compiled) == 3
    other.assert_as_clean()


def test_generators_run_again_only_where_the_checkout_can_matter(project, tmp_path, cache):
    log, runs = tmp_path / "log", logging_compiler(project, tmp_path)
    for name, value in {
        "plain": "open(os.path.join(os.path.dirname(os.path.abspath(__file__)), 'value')).read()",
        "place": "'1; // ' + os.getcwd() + chr(10)",
        "outside": "open(os.path.abspath('../../../shared')).read()",
    }.items():
        script = f"import os\nopen({str(log)!r}, 'a').write('{name} ')\n"
        script += f"print({opencl(name, 'V')!r}.replace('V', {value}))"
        project.solver(name, "kernels: [{source: k.cl, generator: {command: [python3, g.py]}}]", g_py=script)
    project.write("kernels/plain/value", "1"), project.write("../shared", "1")
    project.build(cache), log.unlink(), runs()
    other = project.copy(tmp_path / "far/other")
    other.write("../shared", "2")
    assert [name.split()[0] for name in other.build(cache).compiled] == ["outside"]
    assert (sorted(log.read_text().split()), runs()) == (["outside", "place"], 3)
    other.write("kernels/plain/value", "2")
    assert [name.split()[0] for name in other.build(cache).compiled] == ["plain"]


def test_a_triton_source_and_a_triton_program_are_not_run(tmp_path, cache):
    project, log = TritonProject(tmp_path / "first"), tmp_path / "log"
    source = f"import triton, triton.language as tl\nfrom value import V\nopen({str(log)!r}, 'a').close()\n"
    source += "@triton.jit\ndef k(x):\n    tl.store(x, V)\n"
    value = "import triton.language as tl\nV = tl.constexpr(1)\n"
    project.program().solver(
        "k", "kernels: [{source: k.py, entry: k, signature: {x: '*i32'}}]", k_py=source, value_py=value
    )
    assert project.build(cache).report["programs"] == 1
    log.unlink()
    run = (other := project.copy(tmp_path / "far/second")).build(cache)
    assert (run.report["programs"], run.compiled, log.exists()) == (0, [], False)
    assert other.archive("sm_90").read_bytes() == project.archive("sm_90").read_bytes()
    other.replace("kernels/k/value.py", "1", "2"), other.replace("kernels/train/train.py", "7.0", "8.0")
    assert len(other.build(cache).compiled) == 2


def test_a_folder_beside_the_project_moves_with_it(scale, tmp_path, cache):
    runs = logging_compiler(scale, tmp_path)
    scale.replace("SConstruct", 'license="MIT"', "include=['../common']")
    scale.replace("kernels/include/inner.h", "#define BIAS 10", '#include "bias.h"')
    checkouts = [scale.copy(tmp_path / name / "project") for name in ("first", "second", "third")]
    for checkout, bias in zip(checkouts, (1, 1, 2), strict=True):
        checkout.write("../common/bias.h", f"#define BIAS {bias}\n")
    assert [(len(each.build(cache).compiled), runs() > 0) for each in checkouts] == [(2, True), (0, False), (2, True)]


def test_a_generator_follows_the_link_to_its_folder_and_reads_beside_its_own_checkout(project, tmp_path, cache):
    far = "open(os.path.abspath('../../../value')).read()"
    first, second = (project.copy(tmp_path / "gpu-packages" / name / "project") for name in "12")
    for checkout, value in ((first, "1"), (second, "2")):
        for name, read in (("far", far), ("../../linked", "open('value').read()")):
            script = f"import os\nprint({opencl('k', 'V')!r}.replace('V', {read}))"
            checkout.solver(name, "kernels: [{source: k.cl, generator: {command: [python3, g.py]}}]", g_py=script)
        checkout.write("../value", value), checkout.write("../linked/value", value * 2)
        checkout.link("kernels/linked", "../../linked")
        assert len(checkout.build(cache).compiled) == 2
    second.link("kernels/linked", "../../../1/linked")
    assert len(second.build().compiled) == 1
