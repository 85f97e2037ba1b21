# What a saved log shows around the engine's own messages. docs/diagnose.md describes its use.
# Entries have the format of those in common.yaml. Only `noise` applies to a running engine too.

# Python and its libraries print these lines as a process exits, whether or not it failed.
noise:
  - "nanobind: "
  - nanobind.readthedocs.io
  - " - leaked "
  - " - ... skipped remainder"
  - "resource_tracker: "
  - destroy_process_group() was not called
  - process group has NOT been destroyed
  - Producer process has been terminated before all shared CUDA tensors released
  - kill_process_tree called

# A shell, a launcher or a process itself reports that it has ended. Other processes of the same
# attempt may still write afterwards. The group `status` is looked up under `statuses`.
exits:
  - text: [egmentation fault, Segfault encountered, segfault at, core dumped, dumped core, Floating point exception]
    match: '(?P<status>[Ss]eg(?:mentation )?fault|core dumped|dumped core|Floating point)'
  - {text: "Fatal Python error: ", match: 'error: (?P<status>\w+)'}
  - {text: [Aborted, Killed], match: '(?:^|\d:? |\dZ |[\]|] )(?P<status>Aborted|Killed)(?:$|  |: \d)'}
  - {text: [" killed  ", " abort  "], match: '\d (?P<status>killed|abort)  '}  # zsh
  - {text: "  Exit ", match: '\][+-]?  Exit (?P<status>\d+)'}  # a job in the background
  - {text: "signal: ", match: 'signal: (?P<status>killed|aborted)'}  # programs written in Go
  - text: [SIGSEGV, SIGABRT, SIGKILL, SIGFPE, SIGILL]
    match: '(?:\*\*\* |by |signal |Signal \d{1,2} \(|Signals\.|with |^)SIG(?P<status>SEGV|ABRT|KILL|FPE|ILL)\b'
    unless: '[Ss]ending|Killing process'
  - text: "signal "
    match: '(?:[Cc]aught|[Ff]atal|exited on|(?:[Kk]illed|[Tt]erminated|ended|died|exited) (?:by|with|from)) (?P<status>signal \d+)'
  - text: [xit code, xit status, xitcode, exit_code, xited with, xits with, eturn code]
    match: '(?:[Ee]xit[ _]?(?:code|status)|[Ee]xit(?:ed|s) with(?: code| status)?|[Rr]eturn code)[ :=]{1,6}(?P<status>-?\d+)\b'
    unless: 'returned non-zero'  # a program that the engine ran, in an exception's message
  - {text: DUE TO, match: 'CANCELLED AT \S{1,40} DUE TO (?:TIME LIMIT|NODE FAILURE)'}  # Slurm
  - {text: "Out Of Memory", match: 'task \d{1,6}: (?P<status>Out Of Memory)'}

# A service manager reports that the whole attempt has ended.
service_exits:
  - {text: " exited with code ", match: '^\S{1,200} exited with code (?P<status>\d+)'}  # Docker Compose
  - {text: ["Exited (", "Restarting ("], match: '(?:Exited|Restarting) \((?P<status>\d+)\)'}  # docker ps
  - {text: ["Exit Code:", ExitCode, exitCode], match: '[Ee]xit ?Code"?[:=] {0,20}(?P<status>\d+)'}
  - CrashLoopBackOff
  - Back-off restarting failed container
  - {text: "code=exited, status=", match: 'status=(?P<status>\d+)'}  # systemd
  - {text: ["code=killed, s", "code=dumped, s"], match: '(?:status=\d{1,3}/|signal=)(?P<status>[A-Z]+)'}
  - "Failed with result '"

# A traceback with one of these frames is that of the engine's first process, which then exits.
entry_points:
  - in _run_module_as_main
  - {text: /bin/, match: '/bin/(?:vllm|sglang|trtllm-serve)", line \d+, in <module>'}

# An engine prints these before it logs its arguments. Since its workers may print them too, they
# start an attempt only after the previous one has ended.
first_lines:
  - Automatically detected platform
  - "'python -m sglang.launch_server' is still supported"

# Any other status is a failure with the cause `unknown`.
statuses:
  none: ["0", "130", "143", "-2", "-15", INT, TERM, signal 2, signal 15]
  host_oom: ["137", "-9", KILL, Killed, killed, signal 9, Out Of Memory]
  unsupported: ["132", "-4", ILL, signal 4]
  shm: ["135", "-7", BUS, signal 7]
  toolchain: ["126", "127"]

# These lines report some error. One counts only if the engine makes no progress after it.
errors:
  - text: [ERROR, CRITICAL, FATAL]
    match: '(?:^|[\s\[":])(?:ERROR|CRITICAL|FATAL)[\s\]":]'
    unless: '\.py:\d{1,6}\](?: ?$|   )'  # an empty line, or a frame of a traceback
  - {text: ["] [E] ", ":E", "[E", " E "], match: '\] \[E\] |[:\[]E\d{3,4} \d\d:|^[\d.]{5,20} E '}
  - {text: ["rror: ", "rror : ", "atal: "], match: '\b(?:[Ee]rror|[Ff]atal) ?: '}
  - text: ["ailed to ", "ailed: ", "ailed with", "Unable to ", "unable to "]
    match: '(?:^|[\]:|] |\dZ )(?:[Ff]ailed|[Uu]nable)\b|\w failed(?::| with)'
  - {text: Assertion, match: 'Assertion (?:failed|error|`)'}
  - GGML_ASSERT(
  - terminate called
  - panicked at
  - object has no attribute
  - cannot open shared object file
  - command not found
  - exec format error
  - Traceback (most recent call last)

# A server that writes one of these has survived the unknown errors before it.
signs_of_life:
  - 'HTTP/1.1" 2'
  - 'HTTP/1.1" 4'
  - all slots are idle  # llama.cpp
  - "stop processing: "

# A server answers a bad request by raising one of these, and keeps serving.
request_errors: [ValueError, ValidationError, HTTPException, JSONDecodeError, TemplateError, ClientDisconnect]

harmless:
  - '"OOMKilled": false'

# autolaunch's own lines, in the wording of every release, on the console and in the termination log.
own:
  start:
    - {text: "autolaunch: ", match: 'autolaunch: (?:launch \d{1,9} of |attempt \d{1,9}: starting)'}
  attempt_failed:
    - text: "autolaunch: "
      match: 'autolaunch: (?:attempt \d{1,9}|the server) failed(?: \((?P<cause>\w{1,40})\))?: (?P<summary>.*)'
    - {text: "last failure (", match: 'last failure \((?P<cause>\w{1,40})\): '}
  run_failed:
    - text: ["autolaunch: ", "autolaunch gave up (", "autolaunch failed ("]
      match: 'autolaunch:? (?:giving up|gave up|failed) \((?P<cause>\w{1,40})\): '
  quote:
    - {text: "autolaunch: ", match: 'autolaunch: {1,3}\| (?P<quote>.*)'}
  serving:
    - {text: "autolaunch: ", match: 'autolaunch: (?:serving at |running after |the server was ready)'}
  stopping:
    - {text: "autolaunch: ", match: 'autolaunch: stopp(?:ing|ed)'}
