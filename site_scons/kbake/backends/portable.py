"""Names that stand for this machine's absolute paths in keys, objects and archives."""

import os
from collections.abc import Mapping

from kbake.model.job import Job


def external_folders(job: Job) -> dict[str, str]:
    """The job's absolute folders, each with the name that stands for it."""
    folders = [os.path.dirname(source) for source in job.sources if source[0] == "/"]
    folders += [folder.rstrip("/") or "/" for folder in job.includes if folder[0] == "/"]
    return {folder: f"external/{n}" for n, folder in enumerate(dict.fromkeys(folders))}


def portable_path(path: str, folders: Mapping[str, str]) -> str:
    if path[0] != "/":
        return path
    for folder in sorted(folders, key=len, reverse=True):
        if f"{path}/".startswith(f"{folder}/"):
            return folders[folder] + path[len(folder) :].rstrip("/")
    return f"external/{os.path.basename(path)}"


def portable_job(job: Job) -> Job:
    if "\0/" not in "\0".join(("", *job.sources, *job.includes)):  # none is absolute, as in most jobs
        return job
    folders = external_folders(job)
    return job._replace(
        sources=tuple(portable_path(path, folders) for path in job.sources),
        includes=tuple(portable_path(path, folders) for path in job.includes),
    )
