# Messages from the libraries that engines share: PyTorch, CUDA, HIP, NCCL, Transformers, Python, Linux.
# docs/profiles.md describes the format.

# These variables change the use of memory, so evidence is remembered separately for each value.
variables: [PYTORCH_CUDA_ALLOC_CONF, PYTORCH_ALLOC_CONF, PYTORCH_HIP_ALLOC_CONF]

launches:
  - {text: "autolaunch: launch ", match: 'autolaunch: launch \d+'}

# A service manager prints these between two starts of the engine.
restarts:
  - Scheduled restart job
  - "systemd[1]: Started "

quotes:
  - {text: "autolaunch: ", match: '(?:^|\s)autolaunch: (?!launch \d|\S*Error)', unless: 'autolaunch\[\d+\]'}
  - "]: autolaunch: "

phases:
  ready:
    - Application startup complete
  serving:
    - {text: 'HTTP/1.1" 200', match: POST /}

repeats:
  - (autoscaler +
  - 'HTTP/1.1" '

shutdowns:
  - "INFO:     Shutting down"
  - KeyboardInterrupt
  - "systemd[1]: Stopping "

measurements:
  - {text: Tried to allocate, match: 'Tried to allocate (?P<tried_size>[\d.]+ (?:[KMGT]iB|bytes))'}
  - {text: you tried to allocate, match: 'you tried to allocate (?P<tried_bytes>\d+) bytes'}
  - {text: has a total capac, match: 'GPU (?P<gpu>\d+) has a total capaci?ty of (?P<total_size>[\d.]+ [KMGT]iB)'}
  - {text: " is free", match: 'of which (?P<left_size>[\d.]+ (?:[KMGT]iB|bytes)) is free'}
  - {text: " total capacity;", match: 'GPU (?P<gpu>\d+); (?P<total_size>[\d.]+ GiB) total capacity'}

frames:
  graph:
    - torch/cuda/graphs.py
    - capture_end
  weights:
    - _marlin_repack
    - transform_w_q
    - model_loader/
    - from_pretrained
    - torch/utils/_device.py  # the engines build a model inside `with torch.device(...)`

causes:
  # "oom" is a failed allocation: the phase in which it happens names the cause.
  oom:
    - CUDA out of memory
    - HIP out of memory
    - XPU out of memory
    - "error: out of memory"
    - "[CUDA]: out of memory"
    - "[HIP]: out of memory"
    - "Error: out of memory"
    - Cuda failure 2 'out of memory'
    - Cuda failure 'out of memory'
    - "Error 2: out of memory"
    - cudaErrorMemoryAllocation
    - hipErrorOutOfMemory
    - CUDA_ERROR_OUT_OF_MEMORY
    - HSA_STATUS_ERROR_OUT_OF_RESOURCES
    - BLAS_STATUS_ALLOC_FAILED
    - CUDNN_STATUS_ALLOC_FAILED
    - Cuda Runtime (out of memory)
    - {text: "OutOfMemoryError", raised: true, unless: 'ray\.exceptions|node running low'}
    - NVML_SUCCESS == r INTERNAL ASSERT FAILED  # how the allocator reports it on a MIG slice
    - {text: "DefaultCPUAllocator: can't allocate memory", host: true}
    - {text: "DefaultCPUAllocator: not enough memory", host: true}

  host_oom:
    - {text: Killed signal terminated program, lever: compile_jobs}
    - {text: died due to signal 9, lever: compile_jobs}
    - {text: "[code=137]", lever: compile_jobs}
    - {text: "cc1plus: out of memory", lever: compile_jobs}
    - {text: "Killed", match: '(?:^|[\])] )Killed\s*$|\d Killed  ', echo: true}
    - Cannot allocate memory
    - {text: MemoryError, match: '\b(?:_Array)?MemoryError\b', raised: true}
    - std::bad_alloc
    - node running low on memory
    - killed due to memory pressure
    - which exceeds the memory usage threshold
    - "ut of memory: Killed process"
    - OOMKilled
    - oom-kill
    - oom_kill event
    - killed by the OOM killer

  no_device:
    - No CUDA GPUs are available
    - No HIP GPUs are available
    - no CUDA-capable device is detected
    - no ROCm-capable device is detected
    - Found no NVIDIA driver on your system
    - invalid device ordinal
    - CUDA-capable device(s) is/are busy or unavailable
    - CUDA-capable devices are busy or unavailable
    - {text: "libcuda.so.1: cannot open shared object file", warning: true}
    - NVMLError_DriverNotLoaded
    - NVMLError_LibraryNotFound
    - Failed to initialize NVML
    - Torch not compiled with CUDA enabled
    - ProcessGroupNCCL is only supported with GPUs
    - could not select device driver
    - "0 active drivers ([])"
    - device >= 0 && device < num_gpus
    - Invalid device id
    - {text: CUDA unknown error, warning: true}
    - CUDA driver initialization failed

  driver_mismatch:
    - {text: driver on your system is too old, warning: true}
    - {text: CUDA driver version is insufficient, warning: true}
    - {text: forward compatibility was attempted on non supported HW, warning: true}
    - {text: unsupported display driver / cuda driver combination, warning: true}
    - PTX was compiled with an unsupported toolchain
    - cudaErrorUnsupportedPtxVersion
    - cudaErrorInsufficientDriver
    - Driver/library version mismatch
    - RM has detected an NVML/RM version mismatch
    - API call is not supported in the installed CUDA driver
    - "unsatisfied condition: cuda>="
    - device kernel image is invalid
    - text: system not yet initialized
      warning: true
      advice: Start nvidia-fabricmanager, in the same version as the driver.

  toolchain:
    - Failed to find C compiler
    - No working C++ compiler found
    - Could not find nvcc
    - "nvcc: not found"
    - "nvcc: No such file or directory"
    - "nvcc fatal"
    - "ptxas fatal"
    - {text: No such file or directory, match: "directory: '(?:[^' ]{0,200}/)?(?:nvcc|ninja|gcc|g\\+\\+|cc|c\\+\\+|ptxas|hipcc|ldconfig|lscpu)'"}
    - {text: ": No such file or directory", match: 'fatal error: \S{1,200}\.(?:h|hpp|cuh): No such file'}
    - {text: CalledProcessError, match: '\b(?:gcc|g\+\+|cc|nvcc|ninja|clang|ptxas)\b'}
    - CUDA_HOME environment variable is not set
    - Ninja is required to load C++ extensions
    - Ninja build failed
    - "ninja: build stopped"
    - ninja exited with status
    - cannot find -lcuda
    - libcuda.so cannot found
    - Error building extension
    - CppCompileError
    - unsupported GNU version
    - {text: GLIBC, match: "GLIBC(?:XX)?_[\\d.]+' not found"}
    - {text: CXXABI_, match: "' not found"}
    - "undefined symbol: "
    - {text: cannot open shared object file, raised: true}
    - is already used by a Transformers
    - operator torchvision::nms does not exist
    - {text: "'_OpNamespace' ", raised: true}
    - {text: "ModuleNotFoundError: ", raised: true, echo: true}
    - {text: "ImportError: ", raised: true, echo: true}
    - {text: PackageNotFoundError, raised: true, echo: true}
    - text: Error while finding module specification for
      advice: The engine is not installed for this Python. Activate its environment, or give the full path.
    - text: ": No module named "
      match: 'python[\d.]*: No module named '
      advice: The engine is not installed for this Python. Activate its environment, or give the full path.

  shm:
    - {text: Error while creating shared memory segment, warning: true}
    - {text: Error while attaching to shared memory segment, warning: true}
    - exceeds memory available in /dev/shm
    - {text: failed to extend /dev/shm, warning: true}
    - {text: /dev/shm, match: 'No space left on device'}
    - unable to write to file </torch_
    - unable to allocate shared memory(shm)
    - insufficient shared memory (shm)
    - {text: Bus error, echo: true}
    - {text: SIGBUS, echo: true}

  nccl:
    - {text: NCCL error, echo: true}
    - {text: RCCL error, echo: true}
    - {text: NCCL Error, echo: true}
    - {text: DistBackendError, echo: true}
    - {text: DistStoreError, echo: true}
    - {text: DistNetworkError, echo: true}
    - {text: Watchdog caught collective operation timeout, echo: true}
    - {text: Timeout at NCCL work, echo: true}
    - {text: ProcessGroupNCCL's watchdog got stuck, echo: true}
    - {text: nccl, match: 'nccl(?:System|Internal|UnhandledCuda|Remote)Error|ncclInvalid(?:Usage|Argument)', echo: true}
    - {text: "Bootstrap : no socket interface found", warning: true}
    - Duplicate GPU detected
    - {text: Gloo connectFullMesh failed, echo: true}
    - {text: "Unable to find address for: ", echo: true}

  hardware:
    - uncorrectable ECC error
    - uncorrectable NVLink error
    - cudaErrorECCUncorrectable
    - fallen off the bus
    - GPU is lost
    - GPU requires reset
    - Invalid access of peer GPU memory over nvlink or a hardware error
    - {text: "NVRM: Xid", match: 'Xid \(\S{1,40}\): (?:48|64|79|95|119|120),'}

  model_load:
    - GatedRepoError
    - You are trying to access a gated repo
    - Cannot access gated repo
    - RepositoryNotFoundError
    - RevisionNotFoundError
    - Repository Not Found for url
    - {text: EntryNotFoundError, raised: true}
    - HFValidationError
    - Repo id must
    - OfflineModeIsEnabled
    - is not a local folder and is not a valid model identifier
    - Incorrect path_or_model_id
    - does not appear to have a file named
    - "We couldn't connect to '"
    - Cannot find an appropriate cached snapshot folder
    - Can't load the configuration of
    - Can't load tokenizer for
    - Can't load image processor for
    - Can't load feature extractor for
    - Couldn't instantiate the backend tokenizer
    - data did not match any variant of untagged enum
    - Unrecognized model in
    - is not a valid JSON file
    - SafetensorError
    - Error while deserializing header
    - PytorchStreamReader failed
    - invalid load key
    - Consistency check failed
    - Cannot find any model weights with
    - weights were not initialized from
    - There is no module or parameter named
    - Attempted to load weight
    - size mismatch for
    - Cannot find the config file for
    - {text: "KeyError: '", match: '\.(?:weight|bias|qweight|qzeros|g_idx|\w{0,20}scale)\w{0,20}''$', raised: true}
    - {text: No such file or directory, match: '\.safetensors|config\.json|tokenizer\S{0,20}\.(?:json|model)|\.gguf|\.bin\b'}
    - text: "[Errno 28] No space left on device"
      unless: /dev/shm
      advice: The disk is full. Free space in the model cache, or move it with HF_HOME.
    - text: Disk quota exceeded
      advice: The disk is full. Free space in the model cache, or move it with HF_HOME.
    - text: ["Read-only file system", "[Errno 13] Permission denied"]
      match: 'huggingface|models--|\.cache|hub\b|/models?\b'
      advice: The cache cannot be written. Fix its permissions, or move it with HF_HOME.
    - text: ["contains custom code which must be executed", "trust_remote_code=True"]
      raised: true
      advice: The model brings code of its own. Read it, then add --trust-remote-code.
    - text: [ChunkedEncodingError, IncompleteRead, CAS service error, peer closed connection without sending complete]
      transient: true
    - text: [Read timed out, Server Error, Too Many Requests, ReadTimeout]
      match: 'huggingface|hf\.co|HfHub|httpx\.ReadTimeout'
      transient: true
    - {text: HfHubHTTPError, raised: true, echo: true}

  unsupported:
    - no kernel image is available
    - "HIP error: invalid device function"
    - hipErrorNoBinaryForGpu
    - "out of resource: shared memory"
    - Transformers does not recognize this architecture
    - are not supported for now
    - is not supported for the current GPU
    - Unknown quantization method
    - not supported in this architecture
    - only supports Ampere GPUs or newer
    - is only supported on CUDA devices with compute capability
    - FlashInfer requires GPUs with sm75 or higher
    - FlashInfer requires sm75+
    - Illegal instruction
    - {text: NotImplementedError, raised: true, echo: true}
    - text: [not supported, Unsupported, unsupported, does not support, only supported, only supports]
      unless: "TypeError: "
      raised: true
      echo: true
    - text: [an illegal memory access was encountered, an illegal instruction was encountered, unspecified launch failure, Memory access fault by GPU, HSA_STATUS_ERROR_EXCEPTION]
      transient: true
      advice: >-
        A GPU kernel faulted, which is usually a bug in the engine for this model and card, and no
        lack of memory. Try another attention backend or engine version, and look for Xid lines in dmesg.

  port_in_use:
    - text: [ddress already in use, EADDRINUSE, server socket has failed to]
      match: 'ZMQError|EADDRINUSE|DistNetworkError|server socket has failed'
      transient: true
      advice: An internal port was taken between being chosen and being bound. Start again.
    - ddress already in use

  bad_arguments:
    - "error: unrecognized arguments"
    - "error: argument "
    - "error: ambiguous option"
    - "error: the following arguments are required"
    - must be divisible by
    - {text: is not divisible by, raised: true}
    - does not match the quantization method specified
    - {text: ["Cannot assign requested address", "could not bind on any address"], raised: true}
    - {text: [yaml.scanner.ScannerError, yaml.parser.ParserError, yaml.reader.ReaderError], raised: true}
    - {text: No such file or directory, match: "\\.ya?ml'"}
    - {text: validation error, match: '\d validation errors? for', raised: true, echo: true}
    - {text: " --", match: '(?:Value|Type|Assertion)Error: .{0,300} --[a-z]', raised: true, echo: true}

# Other processes print these after a failure elsewhere, so they are never the cause.
wrappers:
  - Connection closed by peer
  - Connection reset by peer
  - BrokenPipeError
  - EOFError
  - CancelledError
  - Event loop is closed
  - Context was terminated
  - SystemExit
  - ray.exceptions.RayTaskError(
  - ray.exceptions.ActorHandleNotFoundError

# These also excuse the traceback that follows them.
caught:
  - "Exception ignored "

harmless:
  - "[Autotuner]"
  - "resource_tracker: "
  - {text: etrying, match: '[Rr]etrying (?:\d|in \d)'}
  - Trying to resume download
  - {text: alling back, match: '[Ff]alling back (?:to|on)', unless: '^\w*(?:Error|Exception): '}
  - Unable to register cu

# A name in braces, such as {fraction}, is replaced with the engine's own flag.
advice:
  context_exceeds_kv: Lower {context}, or give the KV cache more memory with a higher {fraction}.
  context_exceeds_model: Lower {context} to the model's limit. Overriding that limit risks wrong answers.
  no_kv_memory: Raise {fraction}. If the GPU has no more to give, use more GPUs or a quantized checkpoint.
  free_memory_short: Other processes are using memory on this device. Wait for them to end, or lower {fraction}.
  oom_weights: >-
    The weights do not fit, and no memory fraction changes that. Use more GPUs, a quantized or
    smaller checkpoint, or offload to the CPU.
  oom_profile: Lower {batch_tokens} or {seqs}.
  oom_kv_alloc: Lower {fraction}.
  oom_graph: Lower {fraction}. If that is not enough, capture fewer CUDA graph sizes, and as a last resort turn CUDA graphs off.
  oom_serving: Lower {fraction} and {batch_tokens}, with chunked prefill on.
  pool_exhausted: Lower {seqs} or {batch_tokens}. A lower {fraction} would make it worse.
  seqs_exceed_cache: Lower {seqs}, or raise {fraction}.
  host_oom: >-
    The host seems to have run out of RAM; dmesg shows whether the kernel killed a process. Raise
    the memory limit or free RAM. While kernels compile, set a lower MAX_JOBS.
  no_device: >-
    The engine sees no GPU, or too few. Check nvidia-smi and CUDA_VISIBLE_DEVICES, which hides every
    GPU if it is empty. A container needs --gpus all, and a pod must request nvidia.com/gpu.
  driver_mismatch: >-
    The driver and the engine's CUDA build do not match. Install a newer driver or a build for an
    older CUDA; in a container, keep its cuda/compat libraries from hiding the host's driver.
  toolchain: >-
    A compiler, header, library or package that the engine needs is missing or of the wrong version.
    Install what the line names, or reinstall the engine in a clean environment.
  nccl: >-
    The ranks could not talk to each other. Run with NCCL_DEBUG=INFO, and check NCCL_SOCKET_IFNAME,
    the topology (nvidia-smi topo -m) and the size of /dev/shm.
  shm: /dev/shm is too small. Enlarge it with --shm-size or --ipc=host. In a pod, mount an emptyDir with medium Memory there.
  model_load: >-
    The model's files are missing, damaged or out of reach. Check its name or path, that the download
    is complete, and HF_TOKEN for a gated model.
  unsupported: This engine build does not support the model, or one of its options, on this hardware.
  port_in_use: Another process is using the address. Stop it, or choose another {port}.
  bad_arguments: Correct the engine's arguments.
  hardware: The GPU reports a hardware fault and may corrupt output. Take the node out of service.
  hang: >-
    The engine stopped making progress. To see where, run py-spy dump on its workers, or set
    NCCL_DEBUG=INFO. If it was only slow, raise --stall-timeout.
  unknown: No known message names the cause, so no setting was changed. Read the engine's last lines.
  none: The log shows no failure.
