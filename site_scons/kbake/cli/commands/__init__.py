"""One module a command, each with `configure(parser)` and `run(arguments)`.

`kbake --help` imports them all, so one that needs a heavy library, such as jsonschema, imports it in `run`.
"""
