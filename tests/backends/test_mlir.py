import shutil

import pytest

import needs
from harness import REPOSITORY, cli, hip

SOURCE = "kernels/scale/scale.mlir"


@pytest.fixture
def example(project):
    shutil.copytree(REPOSITORY / "examples/mlir/kernels", project.root / "kernels")
    project.variables["mlir"] = needs.program("mlir-opt-22")
    return project


def test_the_example_builds_and_an_untuned_problem_gets_the_target_with_no_config(example):
    example.build("arch=gfx90a:xnack-,gfx1100,gfx11-generic")
    assert cli("verify", example.root / "dist").status == 0
    default, tuned = (
        example.open().select("scale", arch="gfx90a:xnack-", problem={"count": n}) for n in (999, 1 << 24)
    )
    assert (default.origin, default.config, default.kernels[0].grid) == ("default", {}, (4,))
    assert (tuned.origin, tuned.config) == ("tuned", {"values_per_item": 4})
    assert default.kernels[0].code != tuned.kernels[0].code


def test_the_source_the_pipeline_and_the_tools_are_in_the_key(example):
    example.variables["mlir"] = example.script("mlir-opt", f'exec {example.variables["mlir"]} "$@"')
    example.variables["configs"] = "defaults"
    example.build()
    assert example.build().compiled == []
    example.replace(SOURCE, "arith.mulf", "arith.addf")
    assert example.build().reasons == {f"{SOURCE} changed"}
    example.append("mlir-opt", "# another build of it\n")
    assert example.build().reasons == {"mlir-opt changed"}
    pipeline = "gpu.module(convert-scf-to-cf,convert-gpu-to-rocdl{chipset=${arch.name} index-bitwidth=32})"
    before = example.open().select("scale", problem={"count": 1})
    example.append("kernels/scale/solver.yaml", f'    pipeline: "{pipeline}"\n')
    assert example.build().compiled == ["scale default"]
    assert example.open().select("scale", problem={"count": 1}) != before
    example.assert_as_clean()


def test_math_comes_from_the_device_libraries(example):
    example.replace(SOURCE, "arith.mulf %value, %factor", "math.tanh %value")
    example.scons("configs=defaults").refused("device_libs=")
    example.build("configs=defaults", f"device_libs={needs.device_libs()}")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("${unroll}", "${unrol}", f"{SOURCE}:9: unknown name 'unrol'"),
        ("${unroll}", "${values_per_item}", "None under `default: compiler`"),
        ("arith.mulf", "arith.nonsense", "scale.mlir:21:"),
    ],
)
def test_mistakes(example, old, new, words):
    example.replace(SOURCE, old, new)
    example.scons().refused(words)


def test_without_the_tools_only_projects_that_use_mlir_fail(example):
    example.solver("k", "kernels: [{source: k.hip}]", k_hip=hip("k"))
    example.scons("mlir=", env={"PATH": "/nowhere"}).refused("there is no mlir-opt", "mlir-22-tools")
    assert example.build("mlir=", "solver=k", env={"PATH": "/nowhere"}).compiled == ["k default"]
