"""The tuning of vLLM, Kernel Tuner and AITER."""

import csv
import json
import re

import pytest

import needs
import planning
from harness import cli, hip
from imported import finish, run_import, table

H200 = "E=8,N=64,device_name=NVIDIA_H200.json"


def test_vllms_files_select_as_vllm_does(project):
    paths = sorted((needs.shared_data() / "tuning/vllm").glob("*.json"))
    report = run_import("vllm", project.root / "kernels", *paths, "--arch", "gfx90a")
    assert [(each["num_cu"], each["left_out"]) for each in report["files"]] == [(132, {})] * 2
    finish(project)
    project.build()
    library = project.open()
    for path in paths:
        configs = {int(size): each for size, each in json.loads(path.read_text()).items() if size.isdigit()}
        device = {"num_cu": 132, "gpu": path.stem.rpartition("=")[2]}
        for size in range(1, 5000):
            problem = {"E": 128, "N": 512, "dtype": "none", "block_shape": "none", "M": size}
            nearest = min(configs, key=lambda tuned: abs(tuned - size))
            assert library.select("fused_moe", **device, problem=problem).config == configs[nearest], size


def test_vllms_names_give_the_device_and_options_that_a_file_lacks_get_tritons_defaults(project):
    files = {
        H200: {"triton_version": "3.4.0", "1": {"BLOCK": 16, "num_stages": 5}, "2": {"OTHER": 1}, "x": {}},
        "E=8,N=64,device_name=AMD_Instinct_MI300X,dtype=fp8,block_shape=[128, 64].json": {
            "4": {"BLOCK": 32, "kpack": 2}
        },
        "E=8,N=64,device_name=Unheard_Of.json": {"1": {"BLOCK": 16}},
    }
    paths = [project.write(f"configs/{name}", json.dumps(content)) for name, content in files.items()]
    report = run_import("vllm", out := project.root / "kernels", *paths)
    assert [(each["arch"], each["imported"], len(each["left_out"])) for each in report["files"]] == [
        ("sm_90", 1, 2),
        ("gfx942", 1, 0),
        (None, 0, 1),
    ]
    assert [",".join(row.values()) for path in sorted(out.glob("fused_moe/tuning/*")) for row in table(path)] == [
        "gfx942,304,AMD INSTINCT MI300X,8,64,fp8,128x64,4,32,2,2,",
        "sm_90,132,NVIDIA H200,8,64,none,none,1,16,1,5,",
    ]


@pytest.mark.parametrize(
    ("kind", "name", "text", "words"),
    [
        ("vllm", "configs.json", "{}", "the name must tell the problem"),
        ("vllm", H200, '{"1": {"BLOCK"', "this is not whole JSON"),
        ("vllm", H200, "[1]", "does not map batch sizes to configs"),
        ("vllm", H200, "[" * 100_000, "this is not whole JSON"),
        ("kernel-tuner", "cache.json", '{"cache": {}}', "the key 'device_name' is missing"),
    ],
    ids=["name", "cut", "list", "deep", "no header"],
)
def test_another_file_is_refused(project, kind, name, text, words):
    cli("import", kind, project.write(name, text), "-o", project.root / "out").refused(name, words)
    assert not (project.root / "out").exists()


def test_kernel_tuners_cache_gives_its_fastest_config_in_milliseconds(tmp_path):
    path = needs.shared_data() / "tuning/kernel_tuner/test_cache_file.json"
    best = min(json.loads(path.read_text())["cache"].values(), key=lambda each: each["time"])
    run_import("kernel-tuner", tmp_path, path)
    (row,) = table(tmp_path / "vector_add/tuning/sm_86_48_nvidia_rtx_a4000.csv")
    assert (row["problem_size"], int(row["block_size_x"])) == ("100", best["block_size_x"])
    assert float(row["time_ms"]) == pytest.approx(best["time"], rel=1e-5)


def test_an_unfinished_cache_with_failures_and_two_sizes_builds(project):
    header = {"device_name": "AMD Instinct MI210", "kernel_name": "k<float>", "tune_params": {"tile": [1, 2, 4]}}
    for size, times in ((64, ["RuntimeFailedConfig", 0.5, 0.25]), (128, [3, 2, "InvalidConfig"])):
        cache = {str(tile): {"tile": tile, "time": time} for tile, time in zip((1, 2, 4), times, strict=True)}
        project.write(
            f"caches/{size}.json", json.dumps(header | {"problem_size": [size, 8], "cache": cache})[:-2] + ","
        )
    run_import("kernel-tuner", project.root / "kernels", project.root / "caches")
    finish(project)
    project.build()
    problems = ({"problem_size_x": size, "problem_size_y": 8} for size in (64, 128))
    assert [project.open().select("k_float", problem=each).config["tile"] for each in problems] == [4, 2]


@pytest.mark.parametrize("name", ["a8w8_blockscale_bpreshuffle_tuned_gemm.csv", "a8w8_tuned_batched_gemm.csv"])
def test_aiters_files_are_tuning_as_they_are(project, name):
    text = (needs.shared_data() / "tuning/aiter" / name).read_text()
    rows = list(csv.DictReader(text.splitlines()))
    fields = [each for each in "BMNK" if each in rows[0]]
    params = {each: "str" for each in ("libtype", "kernelId", "splitK", "kernelName") if each in rows[0]}
    solver = {"problem": dict.fromkeys(fields, "int"), "params": params, "default": dict.fromkeys(params, "x")}
    project.solver("s", json.dumps(solver | {"kernels": [{"source": "k.hip"}]}), k_hip=hip("k"), tuning__t_csv=text)
    assert project.build(f"arch={','.join({row['gfx'] for row in rows})}").report["warnings"] == []
    library = project.open()
    for row in rows:
        problem = {each: int(row[each]) for each in fields}
        config = library.select("s", arch=row["gfx"], num_cu=int(row["cu_num"]), problem=problem).config
        assert config == {each: row[each] for each in params}


def test_aiters_microseconds_compete_with_milliseconds_and_its_old_files_name_no_arch(project):
    solver = "{problem: {m: int}, params: {t: int}, default: {t: 0}, kernels: [{source: k.hip}]}"
    old, own = "cu_num,M,t,us\n304,1,1,900\n304,2,1,1100\n304,3,1,-1\n", "arch,num_cu,m,t,time_ms\n"
    own += "".join(f"gfx942,304,{m},2,1\n" for m in (1, 2, 3))
    project.solver("s", solver, k_hip=hip("k"), tuning__old_csv=old, tuning__own_csv=own).build("arch=gfx942")
    assert [project.open().select("s", num_cu=304, problem={"m": m}).config["t"] for m in (1, 2, 3)] == [1, 2, 2]
    with pytest.raises(Exception, match=re.escape("t.csv:2: cu_num: '104' does not tell the arch")):
        planning.plan(solver.replace("k.hip", "a.hip"), "cu_num,M,t,us\n104,1,1,900\n")
