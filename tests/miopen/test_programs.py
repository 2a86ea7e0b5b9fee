"""Whole programs: PyTorch's, and those that call MIOpen themselves."""

import json
import shutil
import sys
import zipfile

import pytest

import needs
from harness import REPOSITORY
from installing import run as run_here
from kbake.libraries.miopen.kdb.reader import rows
from with_miopen import LIBRARY, conv, looked_up

DRIVER = "/usr/libexec/rocm/libmiopen1-tests/MIOpenDriver"
SERVE = "python3 -m kbake run dist --"
SMALL_MODEL = """
    model = nn.Sequential(nn.Conv2d(8, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 16, 1)).cuda()
    model(torch.randn(2, 8, 16, 16, device="cuda")).sum().backward()
    with torch.inference_mode():
        model.eval()(torch.randn(2, 8, 16, 16, device="cuda"))
    """
ITS_CALLS = f"""{conv(8, "-F 5")}\
MIOpenDriver conv -n 2 -c 8 -H 16 -W 16 -k 16 -y 1 -x 1 -u 1 -v 1 -F 0
MIOpenDriver bnorm -n 2 -c 8 -H 16 -W 16 -m 1 --forw 1 -b 1 -s 1 -r 1
MIOpenDriver bnorm -n 2 -c 8 -H 16 -W 16 -m 1 --forw 2
"""


def test_a_small_model_compiles_nothing_or_the_package_says_what_it_will(each_miopen):
    project = each_miopen.program(SMALL_MODEL)
    project.variables["format"] = "kdb,deb,wheel"
    run = project.build()
    assert "only for batches of 2" in run.stderr
    project.write("kernels/conv/problems.txt", ITS_CALLS)  # for the separate program alone
    log = project.find("gfx1100", 48, before=SERVE)
    assert log.status == 0, log.stderr[-3000:]
    assert {"MIOpenBatchNormFwdInferSpatial.cl.o", "naive_conv.cpp.o"} < dict(
        looked_up(log, "Successfully loaded")
    ).keys()
    missed = {name for name, _ in looked_up(log, "Unable to load")}
    if project.version == "3.4.0":
        assert (missed, len(run.report["warnings"])) == (set(), 1)
    else:
        assert missed and all(name.startswith("MIOpenBatchNorm") for name in missed)
        assert "differ from run to run, here in MIO_BN_" in run.stderr
        assert "unless it runs with MIOPEN_DEBUG_GCN_ASM_KERNELS=0" in run.stderr
    (deb,), (wheel,) = (project.root.glob(pattern) for pattern in ("dist/*gfx1100*.deb", "dist/*gfx1100*.whl"))
    folder = "/usr/lib/share/miopen/db" if project.version == "3.4.0" else "/usr/share/miopen/db"
    assert f".{folder}/gfx1100.kdb" in project.run("dpkg-deb", "--contents", f"dist/{deb.name}").stdout
    assert project.build().report["programs"] == 0

    zipfile.ZipFile(wheel).extractall(project.root / "site")
    (installed,) = project.root.glob("site/*/*/kdb/gfx1100.kdb")
    log = project.find("gfx1100", 48, "PYTHONPATH=$PYTHONPATH:site", "python3 -m kbake run lib --")
    assert {name for name, _ in looked_up(log, "Unable to load")} == missed
    assert installed.read_bytes() == (project.root / "dist/lib-1.0-kdb/gfx1100.kdb").read_bytes()


EVERY_KIND = """
    import os

    def step(layer, *shape, form=torch.contiguous_format, **autocast):
        x = torch.zeros(*shape, device="cuda").to(memory_format=form).requires_grad_()
        with torch.autocast("cuda", enabled=bool(autocast), **autocast):
            y = layer.cuda()(x)
        y.sum().backward()

    step(nn.Conv1d(4, 6, 3, stride=2), 2, 4, 9)
    step(nn.Conv3d(4, 6, 3, padding="same"), 2, 4, 5, 6, 7)
    step(nn.Conv2d(4, 8, 3, groups=4), 2, 4, 9, 9)
    step(nn.Conv2d(4, 8, 3, groups=2, dilation=2), 2, 4, 9, 9)
    step(nn.ConvTranspose2d(4, 6, 3, stride=2, output_padding=1).requires_grad_(False), 2, 4, 5, 5)
    step(nn.Sequential(nn.Conv2d(4, 5, 1), nn.BatchNorm2d(5)), 3, 4, 5, 5, dtype=torch.float16)
    step(nn.Sequential(nn.Conv2d(4, 7, 1), nn.BatchNorm2d(7)), 2, 4, 64, 64, form=torch.channels_last)
    os.environ["PYTORCH_MIOPEN_SUGGEST_NHWC"] = "1"
    layers = nn.Conv2d(4, 9, 1), nn.ReLU(), nn.MaxPool2d(2), nn.BatchNorm2d(9), nn.Conv2d(9, 2, 1)
    step(nn.Sequential(*layers), 2, 4, 64, 64, form=torch.channels_last)
    step(nn.BatchNorm1d(3, track_running_stats=False), 2, 3, 11)
    step(nn.BatchNorm1d(3), 2, 3)
    step(nn.BatchNorm2d(3, affine=False), 2, 3, 4, 4)
    step(nn.BatchNorm2d(13).eval(), 2, 13, 4, 4)
    for _ in range(2):
        nn.LSTM(3, 3).cuda()(torch.zeros(2, 2, 3, device="cuda"))
    with torch.no_grad():
        nn.Conv2d(1, 1024, 1).cuda()(torch.zeros(9, 1, 512, 512))
    """
NHWC = "--in_layout NHWC --fil_layout NHWC --out_layout NHWC"
EXPECTED = f"""
conv -n 2 -c 4 -H 1 -W 9 -k 6 -y 1 -x 3 -v 2
conv -n 2 -c 4 --in_d 5 -H 6 -W 7 -k 6 --pad_d 1 -p 1 -q 1 --spatial_dim 3
conv -n 2 -c 4 -H 9 -W 9 -k 8 -g 4
conv -n 2 -c 6 -H 12 -W 12 -k 4 -u 2 -v 2 -F 3
convfp16 -n 3 -c 4 -H 5 -W 5 -k 5 -y 1 -x 1
bnormfp16 -n 3 -c 5 -H 5 -W 5 -m 1 -b 1 -s 1 -r 1
conv -n 2 -c 4 -H 64 -W 64 -k 7 -y 1 -x 1
bnorm -n 2 -c 7 -H 64 -W 64 -m 1 -b 1 -s 1 -r 1
conv -n 2 -c 4 -H 64 -W 64 -k 9 -y 1 -x 1 {NHWC}
conv -n 2 -c 9 -H 32 -W 32 -k 2 -y 1 -x 1 {NHWC}
bnorm -n 2 -c 3 -H 11 -W 1 -m 1 -b 1 -s 1
bnorm -n 2 -c 13 -H 4 -W 4 -m 1 -F 2
conv -n 1 -c 1 -H 512 -W 512 -k 1024 -y 1 -x 1 -F 1
"""
NOTED = """
import json, os, runpy
from kbake.libraries.miopen.inside.starting import record
from kbake.libraries.miopen.problem import PROBLEM_KINDS
from kbake.libraries.miopen.problem_files import load_problems
from kbake.model.record import decode

os.environ["KBAKE_PROGRAM"] = "setup.json"
record()
runpy.run_path("kernels/conv/train.py")
notes = [json.loads(line) for line in open("notes")]
noted = {decode(PROBLEM_KINDS[kind], each).command() for kind, each in notes if kind in PROBLEM_KINDS}
expected = {each.command() for each in load_problems([("expected.txt", "")]).places}
print(json.dumps([sorted(noted - expected), sorted(expected - noted)]))
"""


@pytest.mark.parametrize("in_root", [True, False], ids=["Debian's PyTorch", "PyPI's PyTorch"])
def test_the_calls_are_those_that_pytorch_makes(asking, in_root):
    asking.program(EVERY_KIND).write("expected.txt", EXPECTED)
    asking.write("setup.json", json.dumps(["gfx1100", [65536, 48, ""], "notes", ""]))
    needs.module("torch")
    done = asking.run("python3", "-c", NOTED) if in_root else run_here(sys.executable, "-c", NOTED, cwd=asking.root)
    assert done.status == 0, done.stderr
    other_reading = "bnorm -n 2 -c 3 -H 11 -W 1 -m 1 --forw 1 -b 0 -s 0 -r 1 --layout NCHW"
    assert done.json == [[], [other_reading]]


def test_what_is_not_covered_is_counted_and_a_program_without_calls_is_an_error(asking):
    lstm = "for _ in range(2): nn.LSTM(3, 3).cuda()(torch.zeros(2, 2, 3, device='cuda'))\n"
    asking.program(lstm).scons("list").refused("needs no kernel that can be built", "lstm (2 calls)")
    asking.program(lstm + "nn.BatchNorm2d(2).eval()(torch.zeros(1, 2, 3, 3))")
    run = asking.build("num_cu=30,36")
    assert run.report["programs"] == 1  # as it does not ask for the count
    assert (
        "lstm (2 calls)" in run.stderr and "lstm (2 calls)" in asking.manifest("gfx1030")["solvers"]["conv"]["reason"]
    )


OPERATIONS = [
    ["pool", "--input", "2x4x8x8"],
    ["softmax", "-n", "2", "-c", "8"],
    ["rnn", "-n", "2", "-k", "1", "-W", "4", "-H", "4", "-m", "lstm", "-F", "1"],
]


def test_a_new_checkout_takes_the_recording_and_the_answers_from_the_cache(asking):
    asking.program('nn.BatchNorm2d(8).cuda().eval()(torch.randn(2, 8, 16, 16, device="cuda"))')
    assert asking.build("cache=shared").report["programs"] == 1
    shutil.copytree(asking.root / "kernels", asking.root / "other/kernels")
    shutil.copy(asking.root / "SConstruct", asking.root / "other")
    asking.build("-C", "other", "cache=../shared")
    report = json.loads((asking.root / "other/build/report.json").read_text())
    assert [report[name] for name in ("programs", "asked", "compiled")] == [0, 0, 0]
    (archive,) = (asking.root / "other/dist").glob("*.kbake")
    assert archive.read_bytes() == (asking.root / "dist" / archive.name).read_bytes()


def test_any_program_that_links_miopen_and_its_log_or_kernel_db(asking):
    commands = [[DRIVER, *words, "-V", "0", "-i", "1"] for words in OPERATIONS]
    asking.solver("ops", json.dumps({"miopen": {"program": commands}})).variables["format"] = "kdb"
    first = asking.build().report
    assert (first["programs"], first["checked"]) == (6, first["targets"])
    names = " ".join(asking.names())
    assert [
        word for word in ("MIOpenPooling", "MIOpenSoftmax", "MIOpenRNNHiddenStateUpdate") if word not in names
    ] == []
    assert asking.build().report["programs"] == 0

    shutil.copy(kdb := asking.root / "dist/lib-1.0-kdb/gfx1030.kdb", asking.root / "kernels/ops/old.kdb")
    log = "".join(
        f'MIOpen(HIP): Info2 [LoadBinary] Loading binary for: "{each.name}"; args: {each.args}\n'
        for each in rows(str(kdb))
    )
    asking.write("kernels/ops/train.log", f"epoch 1\n{log}")
    for name in ("old.kdb", "train.log"):
        asking.write("kernels/ops/solver.yaml", json.dumps({"miopen": {"keys": name}}))
        assert asking.work()[:2] == (0, 0)
        assert kdb.read_bytes() == (asking.root / "kernels/ops/old.kdb").read_bytes()


def test_a_program_that_is_not_python_runs_again_when_a_file_beside_it_changes(asking):
    asking.solver("ops", json.dumps({"miopen": {"program": ["sh", "run.sh"]}}), flags_txt="-c 8")
    asking.write("kernels/ops/run.sh", f"{DRIVER} softmax -V 0 -i 1 $(cat flags.txt) > out.txt")
    before = asking.names()
    assert "running" not in asking.build("list").output
    asking.write("kernels/ops/flags.txt", "-c 16")
    assert asking.names() != before


def test_with_configs_all_miopens_own_search_compiles_nothing(asking):
    problem = "MIOpenDriver conv -n 1 -c 2 -H 8 -W 8 -k 2 -y 3 -x 3 -p 1 -q 1 -u 1 -v 1 -F 1\n"
    asking.declare(problem).variables["format"] = "kdb"
    plain = len(asking.names())
    assert asking.build("configs=all").report["targets"] > 2 * plain
    log = asking.find("gfx1030", 36, before=SERVE, after="benchmark")
    assert (log.status, looked_up(log, "Unable to load")) == (0, set())
    assert "Starting search" in log.stderr
    searched = asking.names("configs=all")
    asking.program("torch.backends.cudnn.benchmark = True\nnn.Conv2d(2, 2, 3, padding=1)(torch.zeros(1, 2, 8, 8))")
    assert asking.names() == searched


CALLER = """
import ctypes, os, subprocess, sys
miopen = ctypes.CDLL(sys.argv[1])
miopen.miopenGetVersion
from kbake.libraries.miopen.internals import db_folder
print(*sorted(os.listdir(db_folder(miopen))), repr(subprocess.getoutput("echo $MIOPEN_SYSTEM_DB_PATH")))
"""


def test_a_kernel_db_joins_miopens_own_dbs_and_is_kept_from_another_build(asking):
    """The copies of the library lie as in a wheel of PyTorch's."""
    library = (asking.system.root / LIBRARY[1:]).read_bytes()
    for name, content in (("torch", library), ("other", library + b"\0")):
        asking.write(f"{name}/lib/libMIOpen.so", content)
        asking.write(f"{name}/share/miopen/db/gfx1030_36.HIP.fdb.txt", "")
    asking.variables["miopen"] = "torch/lib"
    asking.declare(conv(16), solvers=["ConvOclDirectFwd"]).build("format=kdb")
    shutil.move(asking.root / "dist/lib-1.0-kdb/gfx1030.kdb", asking.root / "torch/share/miopen/db/gfx1030_36.kdb")
    asking.declare(conv(8), solvers=["ConvOclDirectFwd"]).build()

    def run(name, *options):
        return asking.kbake("run", *options, "dist", "--", "python3", "-c", CALLER, f"{name}/lib/libMIOpen.so")

    assert run("torch").stdout == "gfx1030.kdb gfx1030_36.HIP.fdb.txt gfx1030_36.kdb ''\n"
    assert (other := run("other")).stdout == "gfx1030_36.HIP.fdb.txt ''\n"
    assert "the package is for MIOpen 3.4.0" in other.stderr
    assert run("other", "--strict").status == 1

    asking.write("kernels/conv/problems.txt", conv(8) + conv(16))
    asking.link("torch/lib/libMIOpen.so.1", "libMIOpen.so")
    log = asking.find("gfx1030", 36, "LD_LIBRARY_PATH=$PWD/torch/lib", SERVE)
    assert "MIOpenConvDirUni.cl.o" not in dict(looked_up(log, "Unable to load"))


def test_the_example_has_the_calls_of_resnet_50(asking):
    shutil.copytree(REPOSITORY / "examples/miopen/kernels", asking.root / "kernels")
    recorded = asking.build("list", "arch=gfx1100")
    asking.solver(
        "resnet", "miopen: {problems: calls.txt}", calls_txt=(REPOSITORY / "benchmarks/resnet50.txt").read_text()
    )
    listed = asking.build("list", "arch=gfx1100")
    assert listed.stdout.split() == [name for name in recorded.stdout.split() if name.startswith("resnet.")]
    assert "asking" not in listed.output and "warning" not in recorded.output
