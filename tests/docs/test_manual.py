"""The manual's links lead somewhere, and it shows every variable, option and key that the product has."""

import argparse
import ast
import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml

import guides
from harness import REPOSITORY
from kbake.backends.registry import BACK_ENDS
from kbake.cli.main import command_modules, make_parser
from kbake.pipeline.settings import help_text, parse_settings

PAGES = sorted(
    path for pattern in ("*.md", "docs/*.md", "examples/*/*.md", "runtime/*.md") for path in REPOSITORY.glob(pattern)
)
MANUAL = "\n".join(page.read_text() for page in PAGES)
FENCED = re.compile(r"^ *```.*?^ *```$", re.MULTILINE | re.DOTALL)


def prose(page):
    return FENCED.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    return re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))


def examples(page, heading=None):
    """The code in the first column of the page's tables of examples, or of those directly under one heading."""
    text = prose(REPOSITORY / page)
    if heading:
        text = text.partition(f"# {heading}\n")[2].partition("\n#")[0]
    rows = "".join(re.findall(r"^\| Example \|.*\n((?:\|.*\n)+)", text, re.MULTILINE))
    return [code for cell in re.findall(r"^\| (.*?) \|", rows, re.MULTILINE) for code in re.findall("`(.*?)`", cell)]


def schema(name):
    return json.loads((REPOSITORY / f"site_scons/kbake/schemas/{name}.schema.json").read_text())


def keys(part):
    """Every key that a JSON Schema names, at any depth."""
    children = part.values() if isinstance(part, dict) else part if isinstance(part, list) else ()
    own = part.get("properties", {}) if isinstance(part, dict) else ()
    return set(own).union(*map(keys, children))


def options(parser):
    """Each command with the spellings of each of its options. argparse has no public way to list them."""
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield command.prog, [command.prog]
                yield from options(command)
        elif action.option_strings and action.dest != "help":
            yield parser.prog, action.option_strings


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))
def test_links_lead_to_files_and_headings(page):
    broken = []
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if "://" not in link and not (target.exists() and (not anchor or anchor in anchors(target))):
            broken.append(link)
    assert broken == []


def test_the_readme_lists_every_page():
    pages = {str(page.relative_to(REPOSITORY)) for page in REPOSITORY.glob("docs/*.md")}
    assert pages - set(links(REPOSITORY / "README.md")) == set()


def test_some_test_follows_each_page_that_has_commands():
    tests = [path.read_text() for path in REPOSITORY.glob("tests/*/test_*.py") if path != Path(__file__)]
    following = "".join(text for text in tests if "guides.follow(" in text)
    pages = [str(page.relative_to(REPOSITORY)) for page in PAGES if any(each.commands for each in guides.blocks(page))]
    assert [page for page in pages if f'"{page}"' not in following] == []


def test_the_pages_that_the_code_names_exist():
    sources = [*REPOSITORY.glob("site_scons/**/*.py"), *REPOSITORY.glob("runtime/**/*.[ch]")]
    named = {page for source in sources for page in re.findall(r"\bdocs/[\w-]+\.md", source.read_text())}
    assert {page for page in named if not (REPOSITORY / page).exists()} == set()


def test_every_variable_has_an_example_that_kbake_accepts():
    shown = dict(example.split("=", 1) for example in examples("docs/building.md", "Variables"))
    assert set(shown) == set(re.findall(r"^  (\w+)=", help_text(), re.MULTILINE))
    parse_settings(shown, {}, strict=True)


def test_every_environment_variable_that_locates_a_toolchain_is_named():
    assert [name for back_end in BACK_ENDS for name in back_end.host_variables if f"`{name}`" not in MANUAL] == []


def test_every_argument_of_kernelpackage_has_an_example():
    # The source is parsed, because importing it would load SCons into the tests' process.
    module = ast.parse((REPOSITORY / "site_scons/kbake/tool/package.py").read_text())
    (function,) = (node for node in module.body if getattr(node, "name", "") == "KernelPackage")
    names = [argument.arg for argument in function.args.kwonlyargs]
    assert [name for name in names if not re.search(rf"\b{name}=[\"\[{{A-Z]", MANUAL)] == []


def test_every_command_and_option_is_on_a_page_that_names_its_command():
    texts = [page.read_text() for page in PAGES]
    missing = [
        (command, words)
        for command, words in options(make_parser(command_modules()))
        if not any(command in text and re.search(rf"(?<![\w-])({'|'.join(words)})(?![\w-])", text) for text in texts)
    ]
    assert missing == []


@pytest.mark.parametrize("name", ["solver", "profile", "tuning"])
def test_every_declaration_key_is_shown(name):
    assert {key for key in keys(schema(name)) if not re.search(rf"\b{key}:|`{key}`", MANUAL)} == set()


@pytest.mark.parametrize(
    ("heading", "name", "whole_file"),
    [
        ("solver.yaml", "solver", lambda shown: {"kernels": [{"source": "a.hip"}]} | shown),
        ("Defaults", "solver", lambda shown: {"kernels": [{"source": "a.hip"}]} | shown),
        ("The keys of a kernel", "solver", lambda shown: {"kernels": [{"source": "a.hip"} | shown]}),
        ("Key lists", "solver", lambda shown: {"keys": "a.jsonl"} | shown),
        ("Arch profiles", "profile", lambda shown: {"num_cu": [1], "wave_size": 64, "lds_bytes": 1} | shown),
    ],
)
def test_the_examples_of_declaration_keys_meet_the_schema(heading, name, whole_file):
    shown = examples("docs/miopen.md" if heading == "Key lists" else "docs/declarations.md", heading)
    assert shown
    for example in shown:
        jsonschema.validate(whole_file(yaml.safe_load(example)), schema(name))
