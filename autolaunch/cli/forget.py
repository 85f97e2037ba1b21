from collections.abc import Sequence

from autolaunch.cli import output, parser
from autolaunch.core.causes import Exit
from autolaunch.core.failure import UsageError
from autolaunch.state import location, privacy, records


def main(words: Sequence[str]) -> int:
    arguments = parser.Parser(
        "forget",
        "autolaunch forget [--state-dir DIR] (--all | [--] COMMAND...)",
        "autolaunch remembers which settings failed and which worked for each engine\n"
        "command. This drops those of COMMAND, so that its next start is planned afresh.\n"
        "Write COMMAND exactly as it was started. The history is kept.",
    )
    arguments.add_argument("--all", action="store_true", help="forget every command")
    arguments.add_options(["state_dir"])
    parsed, command = arguments.parse_with_command(words)
    if parsed.all == bool(command):
        arguments.error("give either --all or the engine's command")
    folder = location.folder(parser.value(parsed, "state_dir", str))
    unreadable = privacy.unreadable(folder)
    if folder in unreadable or folder / "settings" in unreadable:
        raise UsageError(
            f"{folder} is private to another user: run `autolaunch forget` as its owner"
        )
    paths = records.paths(folder) if parsed.all else records.paths_of_command(folder, command)
    for path in paths:
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise UsageError(f"cannot remove {path}: {error.strerror}") from None
    output.show(f"forgot {len(paths)} of the records in {folder}")
    return Exit.OK
