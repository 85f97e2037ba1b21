"""Into an engine's unmodified image: the self-contained build, and the line that mounts it."""
