"""Selects the variables that a service needs from this shell, and separates out the secrets."""

import re

from autolaunch.core import secret_names, text
from autolaunch.engines import command_text
from autolaunch.engines.workload import Workload
from autolaunch.integrations.systemd.syntax import Word

# Only these are copied. The rest of a login's environment would be stale or private in a service.
_WANTED = re.compile(
    r"""(?ax)
    (?: AUTOLAUNCH | VLLM | SGLANG | SGL | TRTLLM | TLLM | LLAMA | GGML | LMCACHE | RAY
      | CUDA | NVIDIA | NCCL | NVSHMEM | CUBLAS | CUDNN | HIP | ROCM | ROCR | HSA
      | TORCH[^\W_]* | PYTORCH | TRITON | FLASHINFER | DG | GLOO | UCX | FI | NIXL | MOONCAKE
      | RCCL | AITER | MIOPEN | ROCBLAS | HIPBLASLT | ROCSHMEM | MORI | AMD | GPU | TRT_LLM | TRT
      | OMPI | PMIX | OPAL | UCC | I_MPI | CCL | ZE | ZES | SYCL | ONEAPI | VK | KVCACHED | MC
      | OPENBLAS | GOMP | MALLOC | TCMALLOC | OMP | MKL | KMP | OTEL | AWS | RUNAI | MODELSCOPE
      | HF | HUGGINGFACE | HUGGING_FACE | TRANSFORMERS | TOKENIZERS | SAFETENSORS | TIKTOKEN
    )_\w+
    | PATH | HOME | LANG | LC_ALL | LD_LIBRARY_PATH | LD_PRELOAD | LIBRARY_PATH | CPATH | CC | CXX
    | GLIBC_TUNABLES | TMPDIR | TZ | PYTHONNOUSERSITE | PYTHONUNBUFFERED
    | PYTHONPATH | PYTHONHASHSEED | VIRTUAL_ENV | CONDA_PREFIX | MAX_JOBS | DO_NOT_TRACK
    | XDG_CACHE_HOME | XDG_CONFIG_HOME | MASTER_ADDR | MASTER_PORT
    | SSL_CERT_FILE | SSL_CERT_DIR | REQUESTS_CA_BUNDLE | CURL_CA_BUNDLE
    | (?i: (?:https?|all|no)_proxy )
    """
)
# mpirun and srun set these for one job, and a service that kept them would try to join that job.
_JOB_VARIABLES = re.compile(r"(?:OMPI_COMM_WORLD_|PMIX_(?:RANK|NAMESPACE|SERVER_))\w*")
# These describe the terminal and the login. We warn about any other variable that is left out.
_LOGIN_VARIABLES = re.compile(
    r"""(?ax)
    (?: SSH | XDG | DBUS | SUDO | LC | LS | TERM | TMUX | VSCODE | GPG | GNOME | SYSTEMD )_\w+
    | BASH_FUNC_.+ | LESS\w* | HIST\w* | PS[0-4] | PROMPT_COMMAND | _ | PWD | OLDPWD | SHLVL | SHELL
    | USER | LOGNAME | HOSTNAME | MAIL | MOTD_SHOWN | TERM | COLORTERM | COLUMNS | LINES | TMUX
    | STY | DISPLAY | XAUTHORITY | EDITOR | VISUAL | PAGER | MANPATH | INFOPATH | LANGUAGE
    | VIRTUAL_ENV_PROMPT | NOTIFY_SOCKET | INVOCATION_ID | JOURNAL_STREAM
    """
)


class Carried:
    def __init__(self, workload: Workload) -> None:
        self.variables: dict[str, str] = {}
        self.secrets: dict[str, str] = {}
        """This maps each variable that the operator must supply to where its value came from."""
        self.dropped: list[str] = []
        """These variables are not copied, but might matter to the engine."""
        self._known = [secret for secret in workload.secrets() if len(secret) >= 8]
        self._values: dict[str, str] = {}
        command = workload.command
        ours = {flag.variable for flag in command.profile.flags.values()}
        for name, value in sorted(command.outer_env.items()):
            if not (_WANTED.fullmatch(name) or name in ours) or _JOB_VARIABLES.fullmatch(name):
                if not _LOGIN_VARIABLES.fullmatch(name):
                    self.dropped.append(name)
            elif self._is_secret(name, value):
                self._extract(name, value, "as in this shell")
            else:
                self.variables[name] = value
        self._in_command = command_text.secrets(command.argv)
        self.command: list[Word] = []
        origin = "from the command"
        for at, word in enumerate(command.argv):
            if word.startswith("--"):
                origin = f"from {text.mask(word.partition('=')[0], self._in_command)}"
            self.command.append(self._word(word, at, origin))

    def _word(self, word: str, at: int, origin: str) -> Word:
        name, _, value = word.partition("=")
        if command_text.ASSIGNMENT.match(word) and self._is_secret(name, value):
            return [(f"{name}=", None), ("", self._extract(name, value, f"from {name}="))]
        parts = command_text.split(word, self._in_command)
        if any(self._holds_secret(part) for part, name in parts if not name):
            whole = f"the whole of word {at + 1} of the command"
            return [("", self._extract(f"WORD_{at + 1}", word, whole))]
        return [
            ("", self._extract(name, part, origin)) if name else (part, None)
            for part, name in parts
        ]

    def _is_secret(self, name: str, value: str) -> bool:
        return secret_names.is_secret(name, value) or self._holds_secret(value)

    def _holds_secret(self, value: str) -> bool:
        return text.mask(value, self._known) != value

    def _extract(self, name: str, value: str, origin: str) -> str:
        name = re.sub(r"(?a)\W|^(?=\d)", "_", name)
        while name in self.variables or self._values.setdefault(name, value) != value:
            name += "_2"
        self.secrets.setdefault(name, origin)
        return name
