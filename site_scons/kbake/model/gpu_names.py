"""The names of GPU models, which runtimes and tuning files spell in several ways."""


def folded_model(name: str) -> str:
    """Letter case does not matter, and neither does a space against an underscore."""
    return name.replace(" ", "_").encode().lower().decode()


def same_model(first: str, second: str) -> bool:
    return folded_model(first) == folded_model(second)
