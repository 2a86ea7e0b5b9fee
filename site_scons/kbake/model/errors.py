"""The mistakes that kbake reports as one message, without a traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

MOST_SHOWN = 40


class KbakeError(Exception):
    """Something that the user can put right."""


class ArchiveError(KbakeError):
    """The file is missing, damaged or not an archive."""


class NotApplicable(KbakeError):
    """The solver does not serve this arch or problem."""


class NoKernel(KbakeError):
    """The solver may apply, but the package holds no kernel for the request."""


class DeclarationError(KbakeError):
    """One or more mistakes in a project's files."""

    def __init__(self, *messages: str) -> None:
        super().__init__(*messages)

    def __str__(self) -> str:
        lines = list(self.args[:MOST_SHOWN])
        if len(self.args) > MOST_SHOWN:
            lines.append(f"... and {len(self.args) - MOST_SHOWN} more")
        return lines[0] if len(lines) == 1 else "\n  ".join([f"{len(self.args)} mistakes:", *lines])


class JobsFailed(KbakeError):
    """Some jobs of a build have failed, each of which is in its report already."""


class Mistakes:
    """Gathers declaration errors, so that they are reported together."""

    def __init__(self, *messages: str) -> None:
        self._messages = dict.fromkeys(messages)

    def __len__(self) -> int:
        return len(self._messages)

    def add(self, message: str) -> None:
        self._messages[message] = None

    @contextmanager
    def at(self, place: str = "") -> Iterator[None]:
        """Records a failure of the block, prefixed with its place, and goes on."""
        try:
            yield
        except DeclarationError as error:
            self._messages.update(dict.fromkeys(error.args))
        except KbakeError as error:
            self.add(f"{place}: {error}" if place else str(error))

    def check(self) -> None:
        if self._messages:
            raise DeclarationError(*self._messages)


def brief(value: object) -> str:
    """A value as a message quotes it."""
    text = repr(value)
    return text if len(text) <= 120 else f"{text[:100]}...{text[-17:]}"


def suggest(word: object, known: Iterable[object]) -> str:
    """The remedy for a misspelt name: the nearest valid one, else the choices."""
    from difflib import get_close_matches

    names = {str(name).lower(): str(name) for name in known}
    if close := get_close_matches(str(word).lower()[:200], names, n=1, cutoff=0.7):
        return f"did you mean {brief(names[close[0]])}?"
    if not names:
        return "there are none"
    shown = [name[:60] for name in names.values()]
    return "use one of " + ", ".join(shown[:50]) + (", ..." if len(shown) > 50 else "")


def describe_os_error(error: OSError) -> str:
    place = f"{error.filename}: " if error.filename else ""
    return f"{place}{error.strerror or error}"
