"""Reading MIOpenDriver's command lines and the problems of DBs. These need no MIOpen."""

import bz2
import random

import pytest

import needs
from kbake.libraries.miopen.databases import write_database
from kbake.libraries.miopen.problem import BACKWARD, INFERENCE, TRAINING
from kbake.libraries.miopen.problem_files import load_problems
from kbake.libraries.miopen.use import DbFile
from kbake.model.errors import KbakeError

FLAGS = "-n 32 -c 64 -H 56 -W 28 -k 128 -y 3 -x 1 -p 1 -q 0 -u 2 -v 1 -l 1 -j 1 -g 1 -F 1"
CLEAN = f"conv {FLAGS}"


@pytest.fixture
def read(tmp_path):
    def read(content):
        (path := tmp_path / "p.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_problems([(str(path), "p.txt")])

    return read


def commands(found):
    return [problem.command() for problem in found.places]


@pytest.mark.parametrize(
    "text",
    [
        f"./bin/MIOpenDriver {CLEAN} -t 1 -S 11 -V 0 -i 1\n",
        f"MIOpen(HIP): Command [LogCmdConvolution] ./bin/MIOpenDriver {CLEAN} -m conv -t 1\nloss 0.3\n" * 2,
        f"[rank0]: \x1b[32m 41 MIOpen(HIP)[0.3ms]: Command [LogCmdFindConvolution] MIOpenDriver.exe {CLEAN}\x1b[0m",
        f"\ufeffResNet layers\r\n\r\n# conv -n 1 -c 1\r\n  {CLEAN}  # the first\r\n",
        f"$ MIOPEN_FIND_MODE=1 /opt/rocm/bin/MIOpenDriver {CLEAN} 2>&1 | tee log",
        f"     12 {CLEAN} > out;\n",
        "MIOpenDriver conv \\\n" + FLAGS.replace(" -k", " \\\n\t-k"),
        f'command,calls\n"MIOpenDriver {CLEAN}",12\n',
        f"command;calls\nMIOpenDriver {CLEAN};12\n",
        f"| `MIOpenDriver {CLEAN}` |",
        f"MIOPENDRIVER CONV {FLAGS} -m CONV -I nchw".replace(" ", "\N{NO-BREAK SPACE}"),
        "conv --batchsize 32 --in_channels=64 --in_h 56 --in_w 28 --out_channels 128 --fil_w 1 --pad_h 1 -u 2 --forw 1",
        f"Epoch # 1:   0%|    | 0/10 [00:00<?, ?it/s]MIOpen(HIP): Command [LogCmdConvolution] MIOpenDriver {CLEAN}",
        f"#12 3.41 MIOpen(HIP): Command [LogCmdConvolution] MIOpenDriver {CLEAN}",
        f"{'.' * 30_000}MIOpen(HIP): Command [LogCmdConvolution] MIOpenDriver {CLEAN}",
        f"# from C:\\logs\\\n{CLEAN}",
        f"{CLEAN} # not MIOpenDriver conv -n 1 \\\necho # MIOpenDriver conv -n 2\n#MIOpenDriver conv -n 3",
        f"python train.py --arch conv --lr 0.1\ncd build; $DRIVER {CLEAN} && echo done",
        f"MIOpen(HIP): Command [LogCmdConvolution] ./bin/MIOpenDriver {CLEAN} -t 1" * 2,
        bz2.compress(CLEAN.encode()),
    ],
)
def test_a_command_is_read_however_it_was_typed_or_logged(read, text):
    found = read(text)
    assert (commands(found), found.warnings) == ([CLEAN], [])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        *((CLEAN.replace(" -p", f"{end}-p"), "belong to no command") for end in ("\n", " ^\r\n\r\n  ", " `\n> ")),
        (CLEAN.replace("-k 128", "-k 1\n28"), "p.txt:2: these flags belong to no command"),
        (f"{CLEAN}\nMIOpenDriver convfp16 \N{EN DASH}n 2", "is no flag"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (f"{CLEAN}\n".encode() + "conv -n 2".encode("utf-16-le"), "UTF-16"),
    ],
)
def test_a_list_that_could_be_read_as_other_problems_is_refused(read, text, words):
    with pytest.raises(KbakeError, match=words):
        read(text)


def test_the_tensors_follow_from_the_flags(read):
    forward, data, weights = read("convfp16 -n 2 -c 6 -k 4 -g 2 -H 9 -W 8 -y 3 -x 2 -u 2 -j 3 -p 1 -I NHWC").places
    assert [each.direction for each in (forward, data, weights)] == ["F", "B", "W"]
    assert (data.x.lengths, data.w.lengths, data.y.lengths) == ((2, 6, 9, 8), (4, 3, 3, 2), (2, 4, 5, 5))
    assert (data.x.element_strides(), data.y.element_strides()) == ((432, 1, 48, 6), (100, 25, 5, 1))
    (int8,) = read("convint8 -n 1 -_ 3 -! 4 -@ 2 -# 2 -z valid -p 5").places
    assert (int8.y.type, int8.y.layout, int8.y.lengths) == ("INT32", "NCDHW", (1, 32, 2, 30, 30))


def test_a_logged_transposed_convolution_stands_for_each_output_padding(read):
    flags = "-n 1 -c 8 -H 4 -W 4 -y 3 -x 3 -u 2 -v 1 -m trans -g 2 -F 1"
    (typed,) = read(f"conv {flags} -k 6").places
    logged = read(f"MIOpen(HIP): Command [LogCmdConvolution] ./bin/MIOpenDriver conv {flags} -k 3").places
    assert (typed.w.lengths, typed.y.lengths) == ((8, 3, 3, 3), (1, 6, 9, 6))
    assert [(each.w, each.y.lengths) for each in logged] == [(typed.w, (1, 6, 9, 6)), (typed.w, (1, 6, 10, 6))]


def test_other_operations_are_counted_and_named(read):
    found = read(f"MIOpenDriver lrn -n 1\n{CLEAN}\npool -M 0 --input 1x2\nconv {FLAGS}; lrn -n 2 -c 8\n")
    (warning,) = found.warnings
    assert "3 lines: lrn (2, from line 1), pool (1, from line 3)" in warning


def test_a_batch_norm_has_a_problem_for_each_direction(read):
    training, backward = read("bnormfp16 -n 2 -c 3 -H 4 -W 5 -m 1 -b 1 -s 1 -r 1 --layout nhwc").places
    assert (training.x.type, training.x.layout, training.x.lengths) == ("FP16", "NHWC", (2, 3, 4, 5))
    assert (training.direction, backward.direction, backward.x) == (TRAINING, BACKWARD, training.x)
    (inference,) = read("MIOpen(HIP): Command [LogCmdBNorm] MIOpenDriver bnorm -n 2 -D 6 -m 1 --forw 2 -b 0").places
    assert (inference.direction, inference.x.layout, inference.x.lengths) == (INFERENCE, "NCDHW", (2, 3, 6, 32, 32))


def test_a_stride_may_be_over_31_bits(read):
    (problem,) = read("conv -n 1 -H 40000 -W 40000 -F 1").places
    assert problem.x.element_strides()[0] == 4_800_000_000


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("conv -n 3.5", "-n (--batchsize) is '3.5'"),
        ("conv -n 1,024", "-n (--batchsize) is '1,024'"),
        ("conv --in_chanels 3", "did you mean '--in_channels'"),
        ("MIOpenDriver conv -n 1 -c", "-c has no value"),
        ("MIOpenDriver conv \N{EN DASH}n 1", "is no flag"),
        ("MIOpenDriver conv n=1", "is no flag"),
        ("conv -c 5 -g 2", "do not divide into 2 groups"),
        ("conv -H 0", "input would have the sizes"),
        ("MIOpen(HIP): Command [LogCmdConvolution] ./bin/MIOpenDriver conv -n 32 -c 3 -H 1", "cut short"),
        ("conv -u 0", "a stride is 0"),
        ("conv -F 9", "-F is 9"),
        ("conv -I NCDHW", "the layout 'NCDHW'"),
        ("conv -H 2147483648", "up to 2,147,483,647"),
        ("bnorm -n 2 -m 2", "-m (--mode) is '2'"),
        ("bnorm -n 2 -F 0", "asks for nothing"),
        ("MIOpen(HIP): Command [LogCmdBNorm] ./bin/MIOpenDriver bnorm -n 32 -c 3 -H 1", "cut short"),
        ("-n 32 -c 64 -H 56 -W 56", "start the line with conv"),
        ("conv" + " -n 1" * 3000, "over 10,000 characters"),
    ],
)
def test_a_bad_command_is_refused_with_its_line(read, line, words):
    with pytest.raises(KbakeError, match=r"^p\.txt:2: ") as error:
        read(f"{CLEAN}\n{line}\n")
    assert words in str(error.value)


@pytest.mark.parametrize("text", ["n,c,h\n1,2,3\n", "MIOpenDriver pool -n 1\n", "\ufeff \n"])
def test_a_file_with_no_convolution_is_refused(read, text):
    with pytest.raises(KbakeError, match=r"p\.txt: (no line is a convolution|the file is empty)"):
        read(text)


def test_a_key_of_a_db_gives_the_problem_that_it_was_made_from(read):
    """The keys are spelled here from the forward problem, by counting the windows that fit."""
    generator = random.Random(11)
    for _ in range(200):
        n, groups, pad, stride, dilation, window = (generator.randint(1, 3) for _ in range(6))
        c, k, h, w = groups * generator.randint(1, 4), groups * 2, generator.randint(7, 20), generator.randint(7, 20)
        out_h, out_w = (len(range(-pad, size + pad - dilation * (window - 1), stride)) for size in (h, w))
        mask, direction = generator.choice([(1, "F"), (2, "B"), (4, "W")])
        read_, written = ((c, h, w), (k, out_h, out_w))[:: 1 if direction == "F" else -1]
        dash = [*read_, f"{window}x{window}", *written, n, *(f"{each}x{each}" for each in (pad, stride, dilation))]
        crossed = [2, *read_, 1, window, window, 1, written[0], n, pad, pad, 0, stride, stride, 0, dilation, dilation]
        expected = (
            f"convfp16 -n {n} -c {c} -H {h} -W {w} -k {k} -y {window} -x {window} -p {pad} -q {pad} -u {stride} "
            f"-v {stride} -l {dilation} -j {dilation} -g {groups} -F {mask}"
        )
        find_db = f"{'-'.join(map(str, dash))}-0-NCHW-FP16-{direction}_g{groups}=S:0,0,miopenConvolutionFwdAlgoDirect\n"
        assert commands(read(find_db)) == commands(read(expected)) == [expected]
        possible = commands(read(f"{'x'.join(map(str, crossed))}x0x0x{groups}xNCHWxFP16x{direction}=S:1\n"))
        assert expected in possible
        assert len(possible) <= (1 if direction == "F" else stride * stride)


def test_the_problems_of_miopens_own_dbs_are_read():
    folder = needs.shared_data() / "miopen"
    found = load_problems([(str(folder / "gfx942130.HIP.fdb.txt.bz2"), "find")])
    assert (len(found.places), found.warnings) == (9600, [])
    found = load_problems([(str(folder / "gfx1030_36.db.bz2"), "perf")])
    assert len(set(found.places.values())) == 5217 - 26 - 3  # 26 have no row
    assert found.warnings == [
        "perf: MIOpen cannot be asked about 3 records; "
        "the first is row 915, as its output would have the sizes [400, 1024, -5, -5]"
    ]


def test_an_sqlite_perf_db_becomes_the_text_that_miopens_converter_makes(tmp_path):
    def records(text):
        return {key: set(items.split(";")) for key, _, items in (line.partition("=") for line in text.splitlines())}

    folder = needs.shared_data() / "miopen"
    write_database(DbFile("gfx942130.db.txt", "gfx942130.db.bz2", ""), str(folder), str(tmp_path / "text"))
    expected = bz2.decompress((folder / "derived/gfx942130.db.txt.bz2").read_bytes()).decode()
    assert records((tmp_path / "text").read_text()) == records(expected)
