"""What the commands do when their output cannot be written, and what they load."""

import os
import subprocess
import sys

import pytest

from harness import cli, environment
from rewriting import RELEASED, rewritten

COMMANDS = {
    "inspect": ["inspect", RELEASED],
    "list": ["list", RELEASED, "--json"],
    "select": ["select", RELEASED, "scale", "n=1"],
    "verify": ["verify", RELEASED],
    "diff": ["diff", RELEASED, RELEASED],
    "report": ["report", RELEASED],
    "extract": ["extract", RELEASED, "objects"],
    "help": ["--help"],
}


def run(arguments, folder, env=None, **options):
    command = [sys.executable, "-m", "kbake", *arguments]
    return subprocess.run(command, cwd=folder, env=environment(env), stderr=subprocess.PIPE, text=True, **options)


@pytest.mark.parametrize(("name", "unbuffered"), [*((name, "1") for name in COMMANDS), ("inspect", ""), ("help", "")])
def test_a_full_disk_is_one_message_about_the_output(tmp_path, name, unbuffered):
    with open("/dev/full", "w") as full:
        done = run(COMMANDS[name], tmp_path, {"PYTHONUNBUFFERED": unbuffered}, stdout=full)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert line.startswith("kbake: cannot write to standard output: No space left on device")


def test_a_closed_output_is_one_message_and_a_reader_that_left_is_none(tmp_path):
    done = run(COMMANDS["inspect"], tmp_path, preexec_fn=lambda: os.close(1))
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "standard output: it is closed" in done.stderr
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as pipe:
        done = run(COMMANDS["inspect"], tmp_path, stdout=pipe)
    assert (done.returncode, done.stderr) == (141, "")


def test_text_that_the_terminal_cannot_show_is_escaped(tmp_path):
    path = rewritten(RELEASED, tmp_path / "a.kbake", lambda manifest, _: manifest.update(license="Libert\u00e9"))
    done = run(["inspect", path], tmp_path, {"PYTHONIOENCODING": "ascii"}, stdout=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (0, "")
    assert "licence Libert\\xe9" in done.stdout


def test_a_file_that_cannot_be_written_is_named_and_the_input_is_not(tmp_path):
    (tmp_path / "file").touch()
    for command, *more in (["report", "-o", tmp_path / "file/report.html"], ["extract", tmp_path / "file/objects"]):
        said = cli(command, RELEASED, *more).refused(f"cannot write {more[-1]}").stderr
        assert RELEASED.name not in said and "dist_dir" not in said


def test_neither_the_help_nor_an_export_format_loads_a_heavy_library():
    program = (
        "import sys\n"
        "from kbake.cli.main import command_modules, make_parser\n"
        "from kbake.formats import deb, kpack, rpm, wheel\n"
        "from kbake.libraries.miopen.kdb import writer\n"
        "make_parser(command_modules()).format_help()\n"
        "print(*{name.split('.')[0] for name in sys.modules})"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", program], env=environment(), text=True).split())
    assert "sqlite3" in loaded
    assert not {"SCons", "yaml", "jsonschema", "rich", "packaging", "wheel"} & loaded
