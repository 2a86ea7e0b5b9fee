"""The man page and the completions, as man and the shells use them."""

import re
import sys

import pytest

import needs
from harness import REPOSITORY, cli
from installing import run, tree
from kbake.cli.main import command_modules


def write(folder, **env):
    needs.module("shtab"), needs.module("argparse_manpage")
    run(sys.executable, REPOSITORY / "scripts/man_and_completion.py", folder, env={"SOURCE_DATE_EPOCH": 0, **env})
    return folder


@pytest.fixture(scope="module")
def share(tmp_path_factory):
    return write(tmp_path_factory.mktemp("share"))


def test_the_man_page_has_every_command_and_option(share):
    shown = run("groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rHY=0", share / "man/man1/kbake.1")
    assert shown.stderr == ""
    sections = dict(re.findall(r"^COMMAND 'kbake ([a-z ]+)'\n((?:(?: |OPTIONS ).*\n|\n)+)", shown.stdout, re.MULTILINE))
    for command in (*command_modules(), "import miopen", "import tensile", "import keys"):
        options = set(re.findall(r"--[a-z-]+", cli(*command.split(), "--help").stdout)) - {"--help"}
        assert options <= set(re.findall(r"--[a-z-]+", sections[command])), command


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("kbake i", ["import", "init", "inspect"]),
        ("kbake diff --fa", ["--fail-on"]),
        ("kbake import miopen --n", ["--num-cu"]),
        ("kbake verify li", ["lib.kbake", "library"]),
        ("kbake extract lib.kbake li", ["library"]),
    ],
)
def test_bash_completes_commands_options_and_paths(share, tmp_path, typed, offered):
    (tmp_path / "lib.kbake").touch()
    (tmp_path / "library").mkdir()
    press_tab = """
        source "$1"; shift
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        $(complete -p kbake | sed -E 's/.* -F ([^ ]+).*/\\1/')
        echo "${COMPREPLY[@]}"
    """
    script = share / "bash-completion/completions/kbake"
    assert sorted(run("bash", "-c", press_tab, "bash", script, *typed.split(), cwd=tmp_path).stdout.split()) == offered


def test_zsh_can_read_its_completion(share):
    script = share / "zsh/site-functions/_kbake"
    assert script.read_text().startswith("#compdef kbake\n")
    assert run("zsh", "-n", script).stderr == ""


def test_the_files_are_the_same_in_any_terminal(share, tmp_path):
    assert tree(write(tmp_path, COLUMNS=40, PYTHONHASHSEED=7, FORCE_COLOR=1)) == tree(share)
