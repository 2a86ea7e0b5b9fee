"""The names of GPU models, which runtimes and tuning files spell in several ways."""


def folded_model(name: str) -> str:
    """The one spelling that rows are kept in. The case of ASCII letters does not matter, nor a space against `_`."""
    return name.replace("_", " ").encode(errors="replace").upper().decode()


def same_model(first: str, second: str) -> bool:
    return folded_model(first) == folded_model(second)
