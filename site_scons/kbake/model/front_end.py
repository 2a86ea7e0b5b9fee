"""What Triton's front end has made of one specialisation of a function. It is all that the rest of a compile reads."""

from collections.abc import Mapping
from typing import NamedTuple


class FrontEnd(NamedTuple):
    name: str
    language: str
    """The name of a member of Triton's `Language`."""
    stage: str
    """Triton's extension for the first stage's output."""
    ir: str
    """It has no source positions, so neither a comment nor the project's folder changes it."""
    options: str
    """Those that differ from Triton's defaults, as a JSON object."""
    variables: Mapping[str, str]
    """The environment variables that Triton counts in its keys."""
    tools: str
    """Triton's hash of its back end and of all the options. The compile must come to the same."""
