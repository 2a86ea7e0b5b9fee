"""Plans a solver in this process, and packs the plan with no compiler: each object is the text of its job's defines."""

import hashlib
import json
import os
import zipfile
from typing import NamedTuple

import msgpack
import zstandard

import kbake
from kbake.backends.registry import LANGUAGES
from kbake.declare.solver import load_solver
from kbake.declare.solver_file import read_solver_file
from kbake.model.arch import Arch
from kbake.model.errors import Mistakes
from kbake.model.job import CommonFlags
from kbake.model.object_info import EntryInfo, ObjectInfo
from kbake.model.target import TargetId
from kbake.plan.checks import check_declaration
from kbake.plan.expand import expand
from kbake.plan.findings import NO_FINDINGS
from kbake.plan.sources import Sources

PROCESSORS = ("gfx908", "gfx90a", "gfx1100", "gfx1101", "gfx11-generic", "sm_80")
PROFILE = ("wave_size", "lds_bytes", "features", "tuning_from", "members")


def arch(target="gfx90a", num_cu=(104,), tuning_from="gfx908", members=()):
    return Arch(TargetId.parse(target), num_cu, 64, 65536, (), tuning_from, members)


class _Files:
    def __init__(self, texts):
        self._texts = texts

    def is_file(self, path):
        return path in self._texts

    def read(self, path, limit):
        return self._texts[path].encode()

    def names(self, folder):
        return sorted(os.path.basename(path) for path in self._texts if os.path.dirname(path) == folder)


def plan(declaration, tuning=None, problems=None, *, table=None, on=None, configs="tuned", describe=lambda code: {}):
    """The plan of the solver "s". Its sources can be a.hip and b.hip. `describe` gives each object's launch facts."""
    texts = {"solver.yaml": declaration, "tuning/t.csv": tuning, "problems.csv": problems, "a.hip": "a", "b.hip": "b"}
    texts["table.csv"] = table
    files = _Files({f"s/{name}": text for name, text in texts.items() if text})
    mistakes = Mistakes()
    declared = load_solver(
        files,
        read_solver_file(files, "s/solver.yaml", LANGUAGES, {"keys": None, "miopen": None, "triton": None}),
        PROCESSORS,
        LANGUAGES,
        mistakes,
    )
    check_declaration(declared, mistakes)
    mistakes.check()
    sources, findings, earlier = Sources(files, "/", "s", (), LANGUAGES, CommonFlags()), NO_FINDINGS, None
    while findings != earlier:
        made = expand(declared, on or arch(), configs, sources, sound=True, findings=findings)
        infos = [ObjectInfo({"k": EntryInfo(**describe(code_of(job)))}) for job in made.jobs]
        earlier, findings = findings, findings.extended(made, infos, {}, lambda job, entry: entry)
    return made


def code_of(job):
    return " ".join(value for _, value in job.defines)


def built(plan):
    return sorted(map(code_of, plan.jobs))


def packed(plan, path, describe=lambda code: {}):
    return kbake.open(parts_of(plan, describe).write(path))


class Parts(NamedTuple):
    """The parts of docs/archive-format.md that selection reads, as plain data. The manifest has no `members` yet."""

    manifest: dict
    index: dict
    block: bytes

    def packed_index(self):
        return msgpack.packb(self.index | {"resources": msgpack.packb(self.index["resources"])})

    def write(self, path):
        members = {}
        with zipfile.ZipFile(path, "w") as archive:
            for name, data in (("index", self.packed_index()), ("block", self.block)):
                archive.writestr(name, frame := zstandard.compress(data))
                members[name] = {
                    "sha256": hashlib.sha256(frame).hexdigest(),
                    "size": len(frame),
                    "unpacked_size": len(data),
                }
            archive.writestr("manifest.json", json.dumps({"members": members} | self.manifest), zipfile.ZIP_DEFLATED)
        return path


def parts_of(plan, describe=lambda code: {}):
    codes = [code_of(job).encode() for job in plan.jobs]
    configs = list(dict.fromkeys(target.config for target in plan.targets))
    index = {
        "solver": plan.solver.to_index(),
        "num_cu": plan.counts,
        "configs": configs,
        "rows": [(row.donor, row.num_cu, row.problem, configs.index(row.config)) for row in plan.rows],
        "row_models": [row.gpu for row in plan.rows],
        "variants": [(*variant, job, entry) for variant, (job, entry) in plan.variants.items()],
        "objects": [(hashlib.sha256(code).digest(), len(code), ["k"]) for code in codes],
        "blocks": ["block"],
        "places": [(0, sum(map(len, codes[:n]))) for n in range(len(codes))],
        "resources_version": 2,
        "resource_numbers": list(range(len(codes))),
        "resources": [{"k": describe(code.decode())} for code in codes],
        **dict.fromkeys(("targets", "jobs"), msgpack.packb([])),
    }
    counts = dict.fromkeys(("targets", "jobs", "objects", "object_bytes", "tuned_rows", "borrowed_rows"), 0)
    summary = {"description": "", "coverage": plan.coverage.state, "reason": plan.coverage.reason, "index": "index"}
    manifest = {
        "format": "kbake",
        "format_version": 3,
        "package": {"name": "p", "version": "1"},
        "license": None,
        "arch": str(plan.arch.target),
        "num_cu": plan.arch.num_cu,
        "profile": {name: getattr(plan.arch, name) for name in PROFILE},
        "narrowed": {"solver": [], "exclude": [], "configs": "tuned", "num_cu": []},
        "solvers": {"s": {**summary, **counts, "num_cu": plan.counts, "sources": []}},
        "toolchain": {},
        "shared_objects": {},
    }
    return Parts(manifest, index, b"".join(codes))
