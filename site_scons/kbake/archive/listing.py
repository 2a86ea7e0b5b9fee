"""What an archive holds, as plain data."""

import os
from collections.abc import Iterator
from typing import Any

from kbake.archive.reader import Archive
from kbake.model.naming import target_name


def summary(archive: Archive) -> dict[str, Any]:
    """The manifest without its long lists."""
    left_out = ("members", "shared_objects")
    with archive.container.damage("its manifest"):
        solvers = {
            name: {key: value for key, value in solver.items() if key not in ("sources", "index")}
            for name, solver in archive.solvers.items()
        }
    manifest = {key: value for key, value in archive.manifest.items() if key not in left_out}
    return {"path": archive.path, "size": os.path.getsize(archive.path), **manifest, "solvers": solvers}


def targets(archive: Archive) -> Iterator[dict[str, Any]]:
    for name in archive.solvers:
        with archive.container.damage(f"the index of {name}"):
            index = archive.index(name)
            solver = index.solver
            for target in index.targets:
                config, problem = solver.named(target.config), solver.known_fields(target.problem)
                objects = [
                    {
                        "sha256": stored.sha256,
                        "size": stored.size,
                        "sources": list(job.sources),
                        "entries": index.resources[job.object],
                        "commands": job.steps,
                    }
                    for job in map(index.jobs.__getitem__, target.jobs)
                    for stored in [index.object(job.object)]
                ]
                for count in target.counts:
                    yield {
                        "name": target_name(name, archive.arch.target, count, config, problem),
                        "solver": name,
                        "config": config,
                        "problem": problem,
                        "num_cu": count,
                        "objects": objects,
                    }
