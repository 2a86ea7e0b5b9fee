"""Compilers that stay running, with a shell script in a compiler's place."""

import os
import signal
from contextlib import closing

import pytest

from harness import is_running, wait_for
from kbake.backends.compiler import Step, StepFailed
from kbake.execute.memory import Gate
from kbake.execute.processes import Processes

GIB = 1 << 30
SCRIPT = 'while read -r line; do peak=1; echo $$ >&2; eval "$line" >&2; echo $peak; done'


@pytest.fixture
def processes():
    with closing(Processes({"PATH": os.defpath}, 1, Gate(2, 64 * GIB, GIB))) as made:
        yield made


def ask(processes, line=":", name="one"):
    """The number of the process that answered, which is all that it printed for this request."""
    return int(processes.ask(Step(["sh", "-c", SCRIPT, name], f"{line}\n"), "/", "/").stderr)


def test_one_process_serves_each_command_until_the_build_ends(processes):
    one, two = ask(processes), ask(processes, name="two")
    assert one != two
    assert (ask(processes), ask(processes, name="two")) == (one, two)
    processes.close()
    assert not is_running(one) and not is_running(two)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("echo why; exit 3", r"exited with status 3\n\d+\nwhy"),
        ("kill -KILL $$", "was killed by signal 9"),
        ("sleep 60", "was stopped after 1 seconds"),
    ],
)
def test_a_failure_ends_only_its_own_request(processes, line, words):
    first = ask(processes)
    with pytest.raises(StepFailed, match=words):
        ask(processes, line)
    assert not is_running(first)
    assert ask(processes) != first


def test_the_time_limit_is_for_each_request(processes):
    assert len({ask(processes, "sleep 0.4") for _ in range(3)}) == 1


def test_one_that_dies_while_idle_fails_no_job(processes):
    os.kill(first := ask(processes), signal.SIGKILL)
    wait_for(lambda: not is_running(first))
    assert ask(processes) != first


def test_idle_ones_give_way_to_the_job_count_and_to_memory(processes):
    numbers = [ask(processes, name=name) for name in "abcd"]
    assert list(map(is_running, numbers)) == [False, True, True, True]
    ask(processes, f"peak={40 * GIB}", "d")
    processes.run(Step(["true"]), "/", "/")
    assert not any(map(is_running, numbers))
