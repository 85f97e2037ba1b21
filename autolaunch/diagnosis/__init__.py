"""Names the cause of a failure from an engine's output. The caller does all the reading."""
