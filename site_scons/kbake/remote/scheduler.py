"""The connection to a Dask scheduler: calls a function of worker.py on a chosen worker."""

import asyncio
import logging
import os
import pickle
import warnings
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from typing import Any

import distributed

from kbake.model.errors import KbakeError
from kbake.remote.worker import own_code

_CONNECT_SECONDS = 10
_LOOPBACK = "127.0.0.1"


class Scheduler:
    def __init__(self, address: str, label: str, threads: int, scratch: str) -> None:
        """`threads` and `scratch` are for a cluster that is started here."""
        self.label = label
        self._stack = ExitStack()
        self._code = own_code()
        self._entry = _entry()
        self._leases: dict[str, Any] = {}
        # What matters is reported in kbake's words. Dask gives its client's logger a level of its own.
        for name in ("distributed", "distributed.client", "tornado", "asyncio"):
            logging.getLogger(name).setLevel(logging.CRITICAL + 1)
        warnings.filterwarnings("ignore", "Sending large graph")
        api: Any = distributed
        try:
            if address.lower() == "local":
                address = self._stack.enter_context(_local_cluster(threads, scratch)).scheduler_address
            # In two steps, because a client that fails to start must be closed too, or it hangs at exit.
            self._client = api.Client.__new__(api.Client)
            self._stack.callback(self._client.close, _CONNECT_SECONDS)
            self._client.__init__(address, timeout=_CONNECT_SECONDS, set_as_default=False, name="kbake")
        except Exception as error:  # its words may quote the address
            self.close()
            raise KbakeError(
                f"{label}: no scheduler answers ({type(error).__name__}); give a running one's address, "
                "such as tcp://head:8786 (tls:// needs Dask's TLS settings), or local"
            ) from None

    def workers(self) -> dict[str, int] | None:
        """Each worker's address and thread count; None if the scheduler is gone."""
        try:
            return dict(self._client.nthreads(callback_timeout=60)) if self._client.status == "running" else None
        except Exception:
            return None

    def enrol(self, address: str, lease: str, *arguments: object) -> "Future[object]":
        """The worker keeps what belongs to this build for as long as the task `lease` is wanted."""
        self._leases[lease] = self._submit(address, lease, self._code, "enrol", (lease, *arguments))
        return self._result(self._leases[lease])

    def call(self, address: str, function: str, *arguments: object) -> "Future[object]":
        return self._result(self._submit(address, f"kbake_{function}-{os.urandom(16).hex()}", {}, function, arguments))

    def release(self, lease: str) -> None:
        self._leases.pop(lease, None)

    def close(self) -> None:
        with suppress(Exception):
            self._stack.close()

    def _submit(self, address: str, key: str, code: dict[str, bytes], function: str, arguments: object) -> Any:
        # As bytes, because the scheduler unpickles every task and need not have kbake.
        request = pickle.dumps((code, function, pickle.dumps(arguments)))
        return self._client.submit(self._entry, request, key=key, workers=[address], pure=False)

    def _result(self, task: Any) -> "Future[object]":
        """Unlike `task.result()`, this wait can be ended from another thread."""

        async def fetch() -> object:
            return await task

        return asyncio.run_coroutine_threadsafe(fetch(), self._client.loop.asyncio_loop)


def _local_cluster(threads: int, scratch: str) -> Any:
    """Dask always serves HTTP beside its own port; here that is on loopback too, and has no routes."""
    from dask import config

    config.set({"distributed.scheduler.http.routes": [], "distributed.worker.http.routes": []})
    api: Any = distributed
    return api.LocalCluster(
        n_workers=1,
        threads_per_worker=threads,
        processes=False,
        protocol="tcp://",
        host=_LOOPBACK,
        scheduler_port=0,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"},
        memory_limit=0,
        local_directory=scratch,
        silence_logs=logging.CRITICAL + 1,
    )


def _entry() -> Callable[[bytes], object]:
    """A nested function travels by value, so it can bring kbake to a worker that has none."""

    def enter(request: bytes) -> object:
        import importlib.util
        import pathlib
        import pickle
        import sys
        import tempfile

        import distributed

        code, function, arguments = pickle.loads(request)
        worker = distributed.get_worker()
        if code and not importlib.util.find_spec("kbake"):
            folder = tempfile.mkdtemp(prefix="kbake-code-", dir=worker.local_directory)
            for name, text in code.items():
                path = pathlib.Path(folder, "kbake", name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(text)
            sys.path.append(folder)
        if code:
            home = pathlib.Path(importlib.import_module("kbake").__path__[0])
            if any(not (home / name).is_file() or (home / name).read_bytes() != text for name, text in code.items()):
                return str(worker.name), "it has another version of kbake; install this one there, or restart it"
        return getattr(importlib.import_module("kbake.remote.worker"), function)(worker, *pickle.loads(arguments))

    return enter
