"""Compiles what Triton's front end has made of a function. The job holds all of that, so it reads no file."""

import json
from pathlib import Path

from kbake.backends.compiler import OBJECT, Compiled, JobContext, Product, Scan, Step, read_object_file
from kbake.backends.triton.compiler import PORTABLE_WORKER, TritonCompiler
from kbake.backends.triton.messages import COMPILE_IR, REPLY
from kbake.model.errors import KbakeError
from kbake.model.job import Job
from kbake.model.object_info import ObjectInfo


class TritonIr(TritonCompiler):
    """A job's one detail is its `FrontEnd` as JSON, and its one define has the hash of that."""

    def scan(self, job: Job, context: JobContext) -> Scan:
        return Scan(())

    def steps(self, job: Job, prefix: str) -> list[Step]:
        request = json.dumps([prefix, job.details[0][1]])
        return [Step([*self._worker, COMPILE_IR, self._arch.processor], f"{request}\n")]

    def recipe(self, job: Job) -> list[Step]:
        return [Step([*PORTABLE_WORKER, COMPILE_IR, self._arch.processor], job.defines[0][1])]

    def compile(self, job: Job, context: JobContext, scan: Scan | None) -> Compiled:
        diagnostics = context.ask(self.steps(job, context.prefix)[0]).stderr.strip()
        facts = {"metadata": Path(context.output_folder, REPLY).read_text()}
        return Compiled(Product(read_object_file(f"{context.output_folder}/{OBJECT}"), {}, facts), diagnostics)

    def inspect(self, product: Product) -> ObjectInfo:
        info, text = self._checked(product.code), str(product.facts.get("metadata"))
        try:
            metadata = json.loads(text)
            launch = {
                "block": (metadata["num_warps"] * metadata["warp_size"],),
                "shared_bytes": metadata["shared"],
                "tensor_memory": metadata.get("tmem_size") or 0,
            }
        except (ValueError, LookupError, TypeError):
            raise KbakeError("the object came without the launch that Triton decided") from None
        return info._replace(
            entries={name: each._replace(**launch) for name, each in info.entries.items()}, metadata=text
        )
