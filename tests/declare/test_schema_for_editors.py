"""Editors read the schema's file, while a build asks the back ends."""

from kbake.backends.registry import LANGUAGES
from kbake.declare.schema import load_schema


def test_the_file_has_each_back_ends_languages_and_keys():
    keys = load_schema("solver")["$defs"]["kernel"]["properties"]
    assert set(keys["language"]["enum"]) == set(LANGUAGES.by_name) - {"triton-ir"}  # only a program has those jobs
    for language in LANGUAGES.by_name.values():
        assert set(language.keys) <= set(keys)
