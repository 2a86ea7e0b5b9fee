"""Where kbake's code meets Triton's JIT and its autotuner.

Triton's own JIT hooks are single slots that the program may be using, and they fail for a constant such as an enum. So
`triton.compiler.compile` is wrapped, which the JIT calls with all that it knows.
"""

import json
import threading
from collections.abc import Callable, Mapping
from typing import Any

import triton

from kbake.libraries.triton.inside.values import name_of, spell
from kbake.libraries.triton.records import Specialisation


class Tuning(threading.local):
    """Follows each thread's autotuner."""

    config = ""
    """The candidate that is being timed; empty if none is."""
    key = ""

    def follow(self, choose: Callable[[Any, object, list[Any], Callable[[], object]], object]) -> None:
        """`choose` gets the autotuner, its key, its candidates and Triton's own way to choose. It sets the winner."""
        autotuner = triton.runtime.Autotuner
        time_candidate, ask_cache = autotuner._bench, autotuner.check_disk_cache

        def timing(tuner: Any, *arguments: object, config: Any, **options: object) -> object:
            self.config = config_text(config)
            try:
                return time_candidate(tuner, *arguments, config=config, **options)
            finally:
                self.config = ""

        def choosing(tuner: Any, key: object, configs: list[Any], measure: Callable[[], object]) -> object:
            self.key = str(key)
            is_cached = vars(tuner).get("cache_results")
            return choose(
                tuner, key, configs, lambda: ask_cache(tuner, key, configs, measure) if is_cached else measure()
            )

        # Triton asks its cache of winners only where the program has said so, and then saves what it times there.
        autotuner.cache_results = property(lambda _: True, lambda tuner, value: vars(tuner).update(cache_results=value))
        autotuner._bench, autotuner.check_disk_cache = timing, choosing

    def describe(self, source: Any, target: Any, options: Mapping[str, Any]) -> Specialisation:
        names = source.fn.arg_names

        def by_name(values: Mapping[tuple[int, ...], object]) -> dict[str, object]:
            return {".".join([names[first], *map(str, rest)]): spell(each) for (first, *rest), each in values.items()}

        return Specialisation(
            name_of(source.fn.fn),
            arch_of(target),
            {name: spell(each) for name, each in source.signature.items()},
            by_name(source.constants),
            by_name(source.attrs),
            changed_options(target, options),
            self.config,
            self.key if self.config else "",
        )


def arch_of(target: Any) -> str:
    return f"sm_{target.arch}" if target.backend == "cuda" else str(target.arch)


def config_text(config: Any) -> str:
    """A value that Triton has by default is left out."""
    values = {name: spell(value) for name, value in config.all_kwargs().items() if (name, value) != ("num_ctas", 1)}
    return ", ".join(f"{name}={value}" for name, value in sorted(values.items()))


def changed_options(target: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """An option that names files is only marked, since their paths are of no use on another machine."""
    defaults = vars(triton.compiler.make_backend(target).parse_options({}))
    changed = {name: value for name, value in sorted(options.items()) if value != defaults.get(name)}
    changed |= {name: True for name in ("extern_libs", "ir_override") if name in changed}
    return dict(json.loads(json.dumps(changed)))
