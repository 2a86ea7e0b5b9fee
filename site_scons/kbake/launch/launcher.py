"""What `Solution.launch` does: it checks all of the caller's values, and then launches each kernel."""

from collections.abc import Callable, Mapping

from kbake.launch.arrays import Address, element_fault, kind_of
from kbake.launch.calls import Calls, supplied
from kbake.launch.devices import OpenDevice, open_device, open_driver
from kbake.launch.driver import DriverError
from kbake.launch.scalars import scalar_bytes
from kbake.launch.streams import ambient_stream, stream_handle
from kbake.model.arguments import SCRATCH, SIZES, WORKSPACE
from kbake.model.errors import KbakeError, brief, suggest
from kbake.model.kernel import KernelArgument, Launchable
from kbake.model.target import TargetId


class Launcher:
    """It is safe to use from several threads, and takes no lock once its kernels are loaded."""

    def __init__(self, solution: Launchable) -> None:
        _check_declared(solution)
        self._solution = solution
        self._vendor = TargetId.parse(solution.arch).vendor
        args = dict.fromkeys(supplied(arg) for kernel in solution.kernels for arg in kernel.args or ())
        from_caller = [arg for arg in args if arg.source == "caller"]
        self._pointers = [arg for arg in from_caller if arg.type == "pointer"]
        self._scalars = [arg for arg in from_caller if arg.type != "pointer"]
        self._workspaces = [arg for arg in args if arg.source in (WORKSPACE, SCRATCH)]
        self._needed = frozenset(arg.name for arg in from_caller)
        self._allowed = self._needed.union(solution.arguments)
        self._idle_calls: dict[int, list[Calls]] = {}
        """The idle calls, by device. A launch takes one out for as long as it needs it."""

    def launch(self, given: Mapping[str, object], stream: object, workspace: object) -> None:
        if given.keys() != self._needed:
            self._check_names(given := self._without_tuples(given))
        values: list[int | bytes] = []
        ordinal = self._solution.device
        framework: Address | None = None
        foreign: list[object] = []
        try:
            for arg in self._pointers:
                kind = kind_of(type(value := given[arg.name]))
                address, own = kind.locate(value, arg.strided)
                if arg.max_bytes and (size := kind.size(value) or 0) > arg.max_bytes:
                    raise KbakeError(f"spans {size:,} bytes, and the kernel was compiled for {arg.max_bytes:,} at most")
                if arg.element and (fault := element_fault(kind.dtype(value), arg.element)):
                    raise KbakeError(fault)
                if own is not None:
                    framework = framework or kind
                elif kind.is_foreign:
                    foreign.append(value)
                if own is None or own != ordinal or address % arg.divisor:
                    ordinal = self._place(kind, address, own, arg, ordinal)
                values.append(address)
            for arg in self._scalars:
                values.append(scalar_bytes(given[arg.name], arg))
            for arg in self._workspaces if workspace is not None else ():
                kind = kind_of(type(workspace))
                address, own = kind.locate(workspace, False)
                self._check_workspace_size(kind.size(workspace) if address else 0)
                ordinal = self._place(kind, address, own, arg, ordinal)
                values.append(address + (arg.value or 0))
        except DriverError as error:
            raise self._failure(error) from None
        except KbakeError as error:
            raise KbakeError(f"{self._solution.solver}: {arg.name} {error}") from None
        handle = None if stream is None else stream_handle(stream)
        try:
            device = open_device(self._vendor, self._likely_device(values) if ordinal is None else ordinal)
            driver = device.driver
            driver.refuse_if_inherited()
            previous = driver.enter_device(device.ordinal)
            try:
                if handle is None:
                    handle = framework.current_stream(device.ordinal) if framework else None
                    if handle is None or foreign:
                        handle = _stream_for_interfaces(device, handle, foreign)
                self._enqueue(device, handle, values, workspace is None, framework)
            finally:
                if previous is not None:
                    driver.leave_device(previous)
        except DriverError as error:
            raise self._failure(error) from None

    def launch_repeatably(self, given: Mapping[str, object], workspace: int) -> Callable[[], None]:
        """Launches on the default stream, and gives a function that does so again with no checks, for timing.

        The launcher must be new, and the device must stay the calling thread's.
        """
        self.launch(given, 0, workspace)
        (idle,) = self._idle_calls.values()
        return idle.pop().run

    def _without_tuples(self, given: Mapping[str, object]) -> dict[str, object]:
        """A tuple `shape` gives the arguments `shape_0`, `shape_1` and so on."""
        flat: dict[str, object] = {}
        for name, value in given.items():
            if isinstance(value, tuple | list) and name not in self._allowed:
                flat |= self._without_tuples({f"{name}_{number}": item for number, item in enumerate(value)})
            elif (constant := self._solution.constants.get(name)) is None:
                flat[name] = value
            elif value != constant:
                raise KbakeError(
                    f"{self._solution.solver}: {name} is {brief(value)}, and was compiled in as {constant}"
                )
        return flat

    def _check_names(self, given: Mapping[str, object]) -> None:
        solver, names = self._solution.solver, self._solution.arguments
        for name in given:
            if name not in self._allowed:
                raise KbakeError(f"{solver} has no argument {brief(name)}; {suggest(name, names)}")
        if missing := sorted(self._needed.difference(given)):
            raise KbakeError(f"{solver}: the argument {missing[0]!r} is missing; give all of {', '.join(names)}")

    def _place(
        self, kind: Address, address: int, own: int | None, arg: KernelArgument, ordinal: int | None
    ) -> int | None:
        """Checks a pointer, which says that it is on the device `own`. Gives the launch's device, if known by now."""
        if kind.is_foreign:
            own = open_driver(self._vendor).device_of(address)
        if address % arg.divisor:
            raise KbakeError(f"starts at {address:#x}, and the kernel needs a multiple of {arg.divisor}; give a copy")
        if own is None or own == ordinal:
            return ordinal
        if ordinal is None:
            return own
        raise KbakeError(f"is on GPU {own}, and the launch is on GPU {ordinal}; copy it there")

    def _check_workspace_size(self, size: int | None) -> None:
        if size is not None and size < (needed := self._solution.workspace_bytes):
            raise KbakeError(f"has {size:,} bytes, and {needed:,} are needed; give more, or leave it out")

    def _likely_device(self, values: list[int | bytes]) -> int:
        """Chooses a device for a launch with only addresses: the device of the first that has one, else the calling
        thread's.
        """
        driver = open_driver(self._vendor)
        if driver.device_count == 1:
            return 0
        owners = (driver.device_of(value) for value in values if isinstance(value, int))
        return next((owner for owner in owners if owner is not None), driver.current_device())

    def _enqueue(
        self,
        device: OpenDevice,
        stream: int,
        values: list[int | bytes],
        provides_workspace: bool,
        framework: Address | None,
    ) -> None:
        try:
            calls = self._idle_calls[device.ordinal].pop()
        except LookupError:
            self._idle_calls.setdefault(device.ordinal, [])
            calls = self._make_calls(device)
        calls.stream.value = stream
        lent = None
        if provides_workspace and self._workspaces:
            if size := self._solution.workspace_bytes:
                lent = framework.allocate(size, device.ordinal, stream) if framework and self._vendor == "amd" else None
                lent = lent or device.workspaces.lend(size, stream)
            values += [lent.address + (arg.value or 0) if lent else 0 for arg in self._workspaces]
        try:
            calls.layout.pack_into(calls.values, 0, *values)
            calls.run()
        finally:
            if lent:
                lent.give_back()
        self._idle_calls[device.ordinal].append(calls)

    def _make_calls(self, device: OpenDevice) -> Calls:
        kernels = self._solution.kernels
        try:
            functions = [device.function(kernel, kernel.entry or "") for kernel in kernels]
        except DriverError as error:
            remedy = f"select with device={device.ordinal}, which is a {device.arch}"
            raise DriverError(f"cannot load the code for {self._solution.arch}: {error}; {remedy}") from None
        return Calls(device.driver, kernels, functions, [*self._pointers, *self._scalars, *self._workspaces])

    def _failure(self, error: DriverError) -> DriverError:
        return DriverError(f"{self._solution.solver}: {error}")


def _stream_for_interfaces(device: OpenDevice, chosen: int | None, arrays: list[object]) -> int:
    """The stream that is chosen already, else the first that an array's interface names, else the ambient one.

    It is made to wait for the other streams that the arrays name, as the interface's specification asks.
    """
    named = dict.fromkeys(stream for each in arrays if (stream := kind_of(type(each)).named_stream(each)) is not None)
    if chosen is None:
        chosen = next(iter(named)) if named else ambient_stream(device.ordinal)
    for stream in named:
        if stream != chosen:
            device.driver.order_streams(stream, chosen)
    for array in arrays:
        kind_of(type(array)).make_ready(array, chosen)
    return chosen


def _check_declared(solution: Launchable) -> None:
    for number, kernel in enumerate(solution.kernels, 1):
        parts = {"args": kernel.args, "entry": kernel.entry, "grid": kernel.grid, "block": kernel.block}
        if missing := [f"`{name}`" for name, part in parts.items() if part is None]:
            raise KbakeError(
                f"{solution.solver}: kernel {number} cannot be launched without {' and '.join(missing)}; "
                "declare that in its solver.yaml, and build again"
            )
        for arg in kernel.args or ():
            if arg.source == WORKSPACE and 0 < arg.max_bytes < solution.workspace_bytes:
                raise KbakeError(
                    f"{solution.solver}: the workspace is over the {arg.max_bytes:,} bytes that were promised"
                )
            sizes = SIZES.get(arg.type, (arg.size,) if arg.source == "caller" else ())
            if arg.size not in sizes or (arg.source == WORKSPACE and arg.type != "pointer"):
                raise KbakeError(f"{solution.solver}: the archive gives {arg.name} an impossible size; build it again")
