"""One module a command, each with `configure(parser)` and `run(arguments)`. Costly imports wait for `run`."""
