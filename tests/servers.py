"""Real servers on loopback, each in a process group and a folder of its own."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress

from harness import environment, wait_for

LOOPBACK = "127.0.0.1"
ACCESS_KEY, SECRET_KEY = "EXAMPLEACCESSKEY", "example-secret-key"


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((LOOPBACK, 0))).getsockname()[1] for _ in range(count)]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


@contextmanager
def serving(argv, folder, variables=None):
    """The server's output goes to `log` in its folder. It cannot import kbake unless that is installed."""
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "log", "wb") as log:
        process = subprocess.Popen(
            list(map(str, argv)),
            cwd=folder,
            env=environment({"PYTHONPATH": None, **(variables or {})}),
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        if process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def s3_variables(port, secret=SECRET_KEY):
    """With an endpoint and keys given, a client looks for neither."""
    unset = {
        name: None for name in os.environ if name.upper().startswith(("AWS_", "FSSPEC_")) or "PROXY" in name.upper()
    }
    return unset | {
        "AWS_ENDPOINT_URL": f"http://{LOOPBACK}:{port}",
        "FSSPEC_S3_ENDPOINT_URL": f"http://{LOOPBACK}:{port}",
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": secret,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


@contextmanager
def seaweedfs(weed, folder):
    """Gives the port of an S3 server that takes the keys above."""
    folder.mkdir(parents=True, exist_ok=True)
    keys = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
    identity = {"name": "builder", "credentials": keys, "actions": ["Admin", "Read", "List", "Write"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    argv = [
        *(weed, "server", "-dir=.", f"-ip={LOOPBACK}", f"-ip.bind={LOOPBACK}", "-master.telemetry=false"),
        *("-master.peers=none", "-master.volumeSizeLimitMB=16", "-volume.max=32", "-volume.minFreeSpace=0"),
        *("-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock", "-filer.localSocket=f.sock"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    with serving(argv, folder):
        wait_for(lambda: listens(ports["s3.port"]), 120)
        yield ports["s3.port"]


class Dask(ExitStack):
    """A scheduler. Leaving the block ends it and its workers."""

    COMMAND = (sys.executable, "-m", "dask")
    PRIVATE = ("--host", LOOPBACK, "--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0")

    def __init__(self, folder, protocol="tcp", variables=None):
        super().__init__()
        self.variables = variables or {}
        self.folder = folder
        (port,) = free_ports(1)
        self.address = f"{protocol}://{LOOPBACK}:{port}"
        argv = [*self.COMMAND, "scheduler", *self.PRIVATE, "--port", port]
        self.scheduler = self.enter_context(serving(argv, folder / "scheduler", self.variables))

    @contextmanager
    def worker(self, name, variables=None, threads=1):
        folder = self.folder / name
        options = ("--name", name, "--no-nanny", "--nthreads", threads, "--local-directory", folder)
        argv = [*self.COMMAND, "worker", self.address, *self.PRIVATE, *options]
        with serving(argv, folder, {"WORKER": name, **self.variables, **(variables or {})}) as process:
            wait_for(lambda: "Registered to" in (folder / "log").read_text(), 120)
            yield process
