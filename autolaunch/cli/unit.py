import os
import sys
from collections.abc import Sequence

from autolaunch.cli import output, parser
from autolaunch.core.causes import Exit
from autolaunch.discovery.workload import read_inputs
from autolaunch.host import installation
from autolaunch.integrations.service import Service
from autolaunch.integrations.systemd.unit import Unit


def main(words: Sequence[str]) -> int:
    arguments = parser.Parser(
        "unit",
        "autolaunch unit [OPTIONS] [--] COMMAND...",
        "Print a systemd unit that runs a vLLM, SGLang, TensorRT-LLM or llama.cpp\n"
        "command under autolaunch, with these options, as you and in this folder.\n"
        "Nothing is installed: the steps for that are printed on standard error.\n\n"
        "  autolaunch unit vllm serve Qwen/Qwen3-8B > qwen.service",
    )
    arguments.add_options()
    parsed, command = arguments.parse_with_command(words)
    options = parser.options(parsed)
    service = Service(read_inputs(command, dict(os.environ), options).given, options)
    service.status_address()  # reports a bad --status-port now, and not at the next boot
    given = [word for word in words[: -len(command)] if word != "--"]
    unit = Unit(service, [*_own_program(), "run", *given])
    sys.stdout.buffer.write(unit.text().encode())
    sys.stdout.flush()
    if installation.locate(command[0], os.environ, ".") is None:
        output.complain(f"warning: {command[0]} is not found here, so the service will not find it")
    if unit.dropped:
        output.complain(
            f"warning: the service will not have these variables: {', '.join(unit.dropped)}\n"
            f"if the engine needs one of them, set it in {unit.environment_file}"
        )
    output.complain("\n".join(_instructions(unit)))
    return Exit.OK


def _own_program() -> list[str]:
    # The script is preferred, because with `-m` files in the working folder can shadow imports.
    if os.path.basename(sys.argv[0]) == "autolaunch" and os.access(sys.argv[0], os.X_OK):
        return [os.path.abspath(sys.argv[0])]
    return [sys.executable, "-m", "autolaunch"]


def _instructions(unit: Unit) -> list[str]:
    lines = [f"to install it, save the unit as /etc/systemd/system/{unit.name}.service"]
    if unit.secrets:
        lines += [
            f"secrets are left out: set these in {unit.environment_file} (owner root, mode 600)",
            *(f"  {name}='...'   ({origin})" for name, origin in unit.secrets.items()),
        ]
    return [*lines, f"then, as root: systemctl daemon-reload && systemctl enable --now {unit.name}"]
