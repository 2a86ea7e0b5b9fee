"""A script for the two steps of an MLIR compile that no tool does.

fill OUTPUT VALUES-AS-JSON SOURCE...   joins the sources, with their placeholders replaced
assembly OUTPUT LOWERED                takes the assembly out of mlir-opt's `gpu.binary`
"""

import json
import re
import sys
from pathlib import Path


def main(step: str, output: str, first: str, *sources: str) -> None:
    if step == "fill":
        from kbake.model.placeholders import fill

        text = "\n".join(Path(source).read_text("utf-8-sig") for source in sources)
        try:
            Path(output).write_text(fill(text, json.loads(first)), "utf-8")
        except KeyError as error:
            sys.exit(f"error: the generator printed ${{{error.args[0]}}}; pass it the value, or have it print $${{")
        return
    found = re.findall(rb'assembly = "((?:[^"\\]|\\.)*+)"', Path(first).read_bytes())
    if len(found) != 1:
        sys.exit(f"error: the lowered source has {len(found)} gpu.module operations; it must have one")
    Path(output).write_bytes(re.sub(rb"\\([0-9A-F]{2}|.)", _unescape, found[0]))


def _unescape(match: re.Match[bytes]) -> bytes:
    return bytes.fromhex(match[1].decode()) if len(match[1]) == 2 else match[1]


if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[3]))
    main(*sys.argv[1:])
