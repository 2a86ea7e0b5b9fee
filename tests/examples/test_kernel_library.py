"""The library in kernels/."""

import pytest

import kbake
import needs
from harness import REPOSITORY, cli

np = needs.numpy()

CONV = ("batch", "channels", "height", "width", "filters", "window", "stride", "pad")


def test_both_toolchains_build_it(library, clang, tmp_path):
    project = library.copy(tmp_path / "project")
    project.build("arch=gfx90a,gfx1100", f"clang={clang}")
    assert cli("verify", project.root / "dist", "--arch", "gfx90a,gfx1100").status == 0
    assert cli("extract", project.archive(), tmp_path / "objects").status == 0
    assert len(list((tmp_path / "objects").iterdir())) >= 10


def test_an_arch_without_tuning_gets_every_default(library):
    solvers = library.manifest("gfx1010")["solvers"]
    coverage = {name: solver["coverage"] for name, solver in solvers.items()}
    assert coverage == dict.fromkeys(solvers, "complete") | {"conv": "partial", "fill": "not_applicable"}
    for dtype in ("f16", "f32"):
        for m, tile_m in ((8, 32), (4096, 64)):
            solution = library.open().select("gemm", arch="gfx1010", problem={"dtype": dtype, "m": m, "n": 8, "k": 8})
            assert (solution.origin, solution.config["tile_m"]) == ("default", tile_m)
    with pytest.raises(kbake.NotApplicable):
        library.open().select("fill", arch="gfx1010", problem={"count": 1})
    with pytest.raises(kbake.NoKernel, match="compiled in: channels"):
        library.open().select("conv", arch="gfx1010", problem=dict.fromkeys(CONV, 1))


def test_split_k_shares_one_object_and_decides_workspace_grid_and_the_reduce_kernel(library):
    problem = {"dtype": "f16", "m": 128, "n": 64, "k": 8192}
    objects = set()
    for split_k, num_cu, splits in ((1, 104, 1), (8, 104, 8), (-1, 104, 52), (-1, 110, 55), (-1, 2, 1)):
        config = {"tile_m": 64, "tile_n": 64, "split_k": split_k}
        solution = library.open().select("gemm", arch="gfx90a", num_cu=num_cu, problem=problem, config=config)
        assert solution.kernels[0].grid == (2, splits)
        assert [kernel.entry for kernel in solution.kernels] == ["gemm", "reduce"][: 1 + (splits > 1)]
        assert solution.workspace_bytes == (4 * 128 * 64 * splits if splits > 1 else 0)
        objects.add(solution.kernels[0].sha256)
    assert len(objects) == 1
    sizes = {each.workspace_bytes for each in library.open().candidates("gemm", arch="gfx90a", problem=problem)}
    assert 0 in sizes
    assert len(sizes) > 1


@pytest.fixture(scope="module")
def launch(library):
    """Runs a solution's OpenCL source on the CPU, with the defines and launch sizes that it was packaged with."""
    needs.module("pyopencl"), needs.program("ld")  # pocl links with it
    import pyopencl as cl

    try:
        (platform,) = (each for each in cl.get_platforms() if "Portable" in each.name)
    except (cl.Error, ValueError):
        needs.missing("pocl (Debian's pocl-opencl-icd)")
    queue = cl.CommandQueue(context := cl.Context(platform.get_devices(cl.device_type.CPU)[:1]))
    objects = {
        each["sha256"]: each for target in cli("list", library.archive(), "--json").json for each in target["objects"]
    }

    def run(solution, *arguments):
        (kernel,) = solution.kernels
        packaged = objects[kernel.sha256]
        options = [word for word in packaged["commands"][0]["argv"] if word.startswith(("-D", "-cl-std"))]
        source = (library.root / "kernels" / solution.solver / packaged["sources"][0]).read_text()
        program = cl.Program(context, source).build([*options, "-w", "-I", str(library.root / "kernels/include")])
        flags = cl.mem_flags.COPY_HOST_PTR
        passed = [cl.Buffer(context, flags, hostbuf=each) if each.ndim else each for each in arguments]
        local = [cl.LocalMemory(kernel.shared_bytes)] if kernel.shared_bytes else []
        work = tuple(groups * items for groups, items in zip(kernel.grid, (*kernel.block, 1, 1), strict=False))
        cl.Kernel(program, kernel.entry)(queue, work, (*kernel.block, 1, 1)[: len(work)], *passed, *local)
        for array, buffer in zip(arguments, passed, strict=True):
            if array.ndim:
                cl.enqueue_copy(queue, array, buffer)

    return run


def noise(*shape):
    return np.random.default_rng(len(shape)).standard_normal(shape, np.float32)


@pytest.mark.parametrize("line", (REPOSITORY / "kernels/conv/problems.csv").read_text().split()[1:])
def test_conv_agrees_with_numpy(library, launch, line):
    batch, channels, height, width, filters, window, stride, pad = sizes = [int(cell) for cell in line.split(",")]
    image, weights = noise(batch, channels, height, width), noise(filters, channels, window, window)
    padded = np.pad(image, [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (window, window), (2, 3))[:, :, ::stride, ::stride]
    expected = np.einsum("ncyxij,fcij->nfyx", windows, weights)
    solutions = library.open().candidates("conv", arch="gfx90a", problem=dict(zip(CONV, sizes, strict=True)))
    assert solutions
    for solution in solutions:
        launch(solution, image, weights, output := np.full(expected.shape, np.nan, np.float32))
        np.testing.assert_allclose(output, expected, atol=1e-3)


def test_saxpy_and_transpose_agree_with_numpy(library, launch):
    solutions = library.open().candidates("saxpy", arch="gfx90a", problem={"count": 4099})
    assert {} in [each.config for each in solutions]
    for solution in solutions:
        launch(solution, np.float32(3), noise(4099), y := np.ones(4099, np.float32), np.int32(4099))
        np.testing.assert_allclose(y, 3 * noise(4099) + 1, atol=1e-5)
    solution = library.open().select("transpose", arch="gfx90a", problem={"rows": 37, "cols": 50})
    launch(solution, noise(37, 50), output := np.zeros((50, 37), np.float32), np.int32(37), np.int32(50))
    np.testing.assert_array_equal(output, noise(37, 50).T)
