"""What runs inside a user's program, in a build and under `kbake run`. It needs none of kbake's dependencies."""
