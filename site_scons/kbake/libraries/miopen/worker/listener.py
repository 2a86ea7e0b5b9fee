"""Runs a user's program with HIP stood in for, and notes each key that its MIOpen looks up.

The arguments are a `Setup` and the program's command. The exit status is the program's.
"""

import os
import socket
import struct
import subprocess
import sys
import threading

from kbake.libraries.miopen.loaded_file import loaded_library
from kbake.libraries.miopen.problem import KernelKey
from kbake.libraries.miopen.worker.messages import LIBRARY_NOTE, Setup, miopen_variables
from kbake.libraries.miopen.worker.placeholders import Placeholders
from kbake.libraries.miopen.worker.trace import LOOK_UP
from kbake.model.record import from_json
from kbake.worker.child import exit_now, fail
from kbake.worker.program import Program

_LONGEST_LINE = 1 << 18


def main() -> None:
    setup, scratch = from_json(Setup, sys.argv[1]), os.environ["TMPDIR"]
    path = f"/proc/{os.getpid()}/fd/{os.open(scratch, os.O_PATH)}/keys"  # a socket's path must be short
    (server := socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)).bind(path)
    server.listen()
    threading.Thread(target=_listen, args=(server, Placeholders(scratch, "")), daemon=True).start()
    target_id, num_cu, wave_size, lds_bytes, _ = setup.device
    variables = {"LD_PRELOAD": f"/proc/{os.getpid()}/fd/{os.open(setup.stand_in, os.O_RDONLY)}", "KBAKE_LISTENER": path}
    variables |= {"KBAKE_DEVICE": f"{num_cu} {wave_size} {lds_bytes} {target_id}"}
    variables |= {"MALLOC_PERTURB_": str(setup.attempt), **miopen_variables(setup, scratch, f"{scratch}/user-dbs")}
    status = subprocess.call(sys.argv[2:], env=os.environ | variables)
    exit_now(128 - status if status < 0 else status)


def _listen(server: socket.socket, placeholders: Placeholders) -> None:
    program, processes = Program(), set()
    try:
        while connection := server.accept()[0]:
            with connection:
                found = LOOK_UP.search(connection.recv(_LONGEST_LINE).decode(errors="replace"))
                (process,) = struct.unpack_from("i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
                if process not in processes:
                    processes.add(process)
                    program.note(LIBRARY_NOTE, loaded_library(process))
                if found:
                    placeholders.supply(key := KernelKey(found[2], found[3]))
                    program.note(KernelKey.__name__, key)
                connection.send(b".")
    except BaseException as error:
        fail(error)
