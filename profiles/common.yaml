# Messages from the libraries that engines share: PyTorch, CUDA, HIP, NCCL, Transformers, Python, Linux.
# docs/profiles.md describes the format.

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
  - {text: "torch.compile t", match: 'torch\.compile (?:took|takes) (?P<compile_s>[\d.]+) s in total'}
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

# The rules below refer to these lists of fixes by their YAML anchors.
shared_fixes:
  - &default_attention
    - engines: [vllm, sglang]
      remove: [--attention-backend, --prefill-attention-backend, --decode-attention-backend, VLLM_ATTENTION_BACKEND]
      cost: speed
      why: so that the engine chooses an attention backend for this GPU and model
  # FlashInfer's sampler goes too, since it needs the same compiler and kernels as its attention.
  - &triton_attention
    - &triton
      engines: [sglang]
      set: {--attention-backend: triton, --sampling-backend: pytorch}
      cost: speed
      why: since Triton builds its kernels for the GPU at hand, without nvcc
    - {<<: *triton, engines: [vllm], versions: ">=0.13", set: {--attention-backend: TRITON_ATTN, VLLM_USE_FLASHINFER_SAMPLER: "0"}}
    - {<<: *triton, engines: [vllm], versions: ">=0.11 <0.13", set: {VLLM_ATTENTION_BACKEND: TRITON_ATTN, VLLM_USE_FLASHINFER_SAMPLER: "0"}}
    - {<<: *triton, engines: [vllm], versions: "<0.11", set: {VLLM_ATTENTION_BACKEND: TRITON_ATTN_VLLM_V1, VLLM_USE_FLASHINFER_SAMPLER: "0"}}
  - &native_sampler
    - {engines: [vllm], set: {VLLM_USE_FLASHINFER_SAMPLER: "0"}, cost: speed, why: so that the sampler needs no kernel from FlashInfer}
  - &default_moe
    - {engines: [vllm, sglang], remove: [--moe-backend, --moe-runner-backend], cost: speed, why: so that the engine chooses the MoE kernels}
  - &default_kv_dtype
    - {engines: [vllm, sglang], remove: [--kv-cache-dtype], cost: capacity, why: so that the KV cache has the model's own type}
  - &float16
    - {engines: [vllm, sglang], set: {--dtype: float16}, cost: answers, allow: float16, why: since bfloat16 is not available here}
  - &cuda_home
    - {set: {CUDA_HOME: "{cuda_home}"}, append: {PATH: "{cuda_home}/bin"}, cost: none, why: so that kernels are compiled with this CUDA toolkit}
  - &no_deep_gemm
    - &deep_gemm {engines: [vllm], set: {VLLM_USE_DEEP_GEMM: "0"}, cost: speed, why: so that other FP8 kernels replace DeepGEMM's}
    - {<<: *deep_gemm, engines: [sglang], versions: ">=0.5.5", set: {SGLANG_ENABLE_JIT_DEEPGEMM: "0"}}
    - {<<: *deep_gemm, engines: [sglang], versions: "<0.5.5", set: {SGL_ENABLE_JIT_DEEPGEMM: "0"}}
  - &no_compile
    - {engines: [vllm], set: {--enforce-eager: true}, cost: speed, why: so that the model runs without torch.compile and CUDA graphs}
    - {engines: [sglang], remove: [--enable-torch-compile], cost: speed, why: so that the model runs without torch.compile}
  - &no_graphs
    - {engines: [vllm, sglang, trtllm], set: {eager: true}, cost: speed, why: so that no CUDA graph is captured}
  - &fresh_cache
    - &fresh
      engines: [vllm]
      set:
        <<: &library_caches
          TRITON_CACHE_DIR: "{fresh_cache}/triton"
          TORCHINDUCTOR_CACHE_DIR: "{fresh_cache}/inductor"
          FLASHINFER_WORKSPACE_BASE: "{fresh_cache}"
        VLLM_CACHE_ROOT: "{fresh_cache}/vllm"
      cost: none
      why: so that the kernels are compiled again, in a new folder
    - {<<: *fresh, engines: [sglang], set: {<<: *library_caches, SGLANG_CACHE_DIR: "{fresh_cache}/sglang"}}
    - {<<: *fresh, engines: [trtllm], set: *library_caches}
  - &own_libraries
    - {remove: [LD_LIBRARY_PATH], cost: none, why: so that PyTorch loads the CUDA libraries that were installed with it}
  - &no_custom_all_reduce
    - {engines: [vllm, sglang], min_gpus: 2, set: {--disable-custom-all-reduce: true}, cost: speed, why: so that NCCL does every all-reduce}
  - &no_p2p
    - {min_gpus: 2, set: {NCCL_P2P_DISABLE: "1"}, cost: speed, why: so that the GPUs exchange data through host memory}
  - &no_nvls
    - {min_gpus: 2, set: {NCCL_NVLS_ENABLE: "0"}, cost: speed, why: so that NCCL does not use NVLink multicast}
  - &smaller_tp
    - engines: [vllm, sglang]
      min_gpus: 2
      set: {--tensor-parallel-size: "{smaller_tp}", --pipeline-parallel-size: "{larger_pp}"}
      cost: speed
      why: so that each layer is split among fewer of the same GPUs

# These fixes are for a hang that no line explains, by the phase in which it happens.
hangs:
  init:
    - *no_p2p
    - engines: [vllm, sglang]
      min_gpus: 2
      set: {NCCL_P2P_DISABLE: "1", --disable-custom-all-reduce: true}
      cost: speed
      why: so that nothing uses peer-to-peer access between the GPUs
    - *no_nvls
  graph: [*no_custom_all_reduce]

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
    - {text: " 'out of memory'", match: 'Failed: Cuda error '}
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
    - text: [invalid device ordinal, device >= 0 && device < num_gpus, Invalid device id]
      advice: >-
        The command asks for more GPUs than the engine sees. Lower the tensor, pipeline or data
        parallel size, or list more GPUs in CUDA_VISIBLE_DEVICES.
    - text: [CUDA-capable device(s) is/are busy or unavailable, CUDA-capable devices are busy or unavailable]
      advice: >-
        The GPU refuses a new process. If nvidia-smi -q shows the compute mode Exclusive_Process,
        stop the process that has the GPU, or choose another with CUDA_VISIBLE_DEVICES.
    - {text: "libcuda.so.1: cannot open shared object file", warning: true}
    - NVMLError_DriverNotLoaded
    - NVMLError_LibraryNotFound
    - Failed to initialize NVML
    - text: [Torch not compiled with CUDA enabled, PyTorch was compiled without CUDA support]
      advice: This PyTorch was built for the CPU. Install a CUDA build, in the version that the engine requires.
    - text: HIP_VISIBLE_DEVICES contains more devices than ROCR_VISIBLE_DEVICES
      advice: HIP_VISIBLE_DEVICES counts within ROCR_VISIBLE_DEVICES. Set only one of them.
    - ProcessGroupNCCL is only supported with GPUs
    - could not select device driver
    - "0 active drivers ([])"
    - {text: CUDA unknown error, warning: true}
    - CUDA driver initialization failed

  driver_mismatch:
    - text: [driver on your system is too old, CUDA driver version is insufficient]
      warning: true
      advice: &old_driver >-
        The driver is older than the engine's CUDA build. Install a newer driver, or a build for an
        older CUDA. On a data-centre GPU, vLLM's image also runs with VLLM_ENABLE_CUDA_COMPATIBILITY=1.
      fixes: &compatibility
        - {engines: [vllm], versions: ">=0.20", set: {VLLM_ENABLE_CUDA_COMPATIBILITY: "1"}, cost: none, why: so that CUDA's compatibility libraries stand in for a newer driver}
    - text: [forward compatibility was attempted on non supported HW, unsupported display driver / cuda driver combination]
      warning: true
      advice: >-
        CUDA's compatibility libraries hide the host's driver, and do not work with it. Take the
        cuda/compat folder out of LD_LIBRARY_PATH and /etc/ld.so.conf.d, and unset
        VLLM_ENABLE_CUDA_COMPATIBILITY. If the driver has just been upgraded, reboot.
      fixes:
        - {engines: [vllm], remove: [VLLM_ENABLE_CUDA_COMPATIBILITY], cost: none, why: so that the host's driver is used}
    - text: [PTX was compiled with an unsupported toolchain, cudaErrorUnsupportedPtxVersion]
      advice: >-
        A kernel was built with a CUDA that is newer than the driver. Install a newer driver, or a
        build for an older CUDA. Until then, --attention-backend TRITON_ATTN (SGLang: triton) may avoid it.
      fixes: [*compatibility, *triton_attention]
    - text: [cudaErrorInsufficientDriver, API call is not supported in the installed CUDA driver]
      advice: *old_driver
      fixes: *compatibility
    - text: [Driver/library version mismatch, RM has detected an NVML/RM version mismatch]
      advice: The driver's libraries were upgraded, but the old kernel module is still loaded. Reboot the host.
    - "unsatisfied condition: cuda>="
    - device kernel image is invalid
    - text: system not yet initialized
      warning: true
      advice: Start nvidia-fabricmanager, in the same version as the driver.

  proxy:
    # SGLang calls its own server to warm up. Only a request to a proxy has a whole URL in its error.
    - text: ["res=<Response [", "Max retries exceeded with url: http://"]
      match: 'res=<Response \[(?:40[37]|50[234])\]|url: http://\S{1,200}/(?:\w{0,4}model_info|generate)'
      raised: true
      advice: >-
        The engine's request to its own server went to an HTTP proxy. Add the server's address, as in
        no_proxy=127.0.0.1,localhost,0.0.0.0, or unset http_proxy.
      fixes:
        # Python ignores NO_PROXY once no_proxy is set, which would lose the user's other hosts.
        - {append: {NO_PROXY: "{server_host}"}, when: [NO_PROXY], unless: [no_proxy], cost: none, why: &direct so that the engine reaches its own server directly}
        - {append: {no_proxy: "{server_host}"}, cost: none, why: *direct}
    - text: ProxyError
      match: 'url: /|http(?:x|core)\.ProxyError'
      raised: true
      advice: >-
        The proxy in https_proxy cannot be reached, or refuses the request. Correct or unset it. If
        the model is already downloaded, set HF_HUB_OFFLINE=1.
    - text: [Missing dependencies for SOCKS support, Using SOCKS proxy, Unknown scheme for proxy URL]
      raised: true
      advice: Python cannot use the SOCKS proxy in all_proxy. Install httpx[socks] and write socks5://, or unset all_proxy.

  compile_cache:
    - text: ["[Errno 13] Permission denied", "[Errno 30] Read-only file system"]
      match: '\.cache/(?:vllm|sglang|flashinfer)|\.triton|torchinductor_'
      raised: true
      advice: >-
        The engine cannot write its compiled kernels. Fix the folder's permissions, or point
        VLLM_CACHE_ROOT (SGLang: SGLANG_CACHE_DIR), TRITON_CACHE_DIR and FLASHINFER_WORKSPACE_BASE at one that it can write.
      fixes: *fresh_cache
    - text: [file too short, invalid ELF header, "undefined symbol: ", Stale file handle, No such file or directory, "Failed to import /", "' not found"]
      match: 'torch_compile_cache/|torchinductor_|[/_.]triton/cache/|(?:triton|inductor)_cache/|\.cache/(?:flashinfer|sglang)/'
      unless: 'CalledProcessError|fatal error: '
      raised: true
      fixes: &recompile
        - *fresh_cache
        - {engines: [vllm], set: {VLLM_DISABLE_COMPILE_CACHE: "1"}, cost: speed, why: so that vLLM neither reads nor writes its compile cache}
    # A file that a crash or a full disk left empty is imported as a module with nothing in it.
    - text: [_inductor.runtime.compile_tasks., does not define module export function]
      match: 'compile_tasks\.\w{1,80}. has no attribute|\(PyInit_(?:kernel|inductor_\w{1,20}|__triton_launcher|cuda_utils)\)'
      raised: true
      fixes: *recompile
    - text: [vLLM failed to compile the model, Inductor cache lookup failed, failed to get the hash of the compiled graph, pickle data was truncated, "Try clearing the cache: "]
      fixes: *recompile
    # These lines of a traceback read a cached file. The exception after them does not name the file.
    - text: [cache = ast.literal_eval(f.read()), json.loads(metadata_path.read_text()), grp_data = json.load(f), json.load(cached_configs)]
      fixes: *recompile
    - text: The compiled artifact is not serializable
      advice: vLLM cannot save this compiled model. Set VLLM_DISABLE_COMPILE_CACHE=1.
      fixes:
        - {engines: [vllm], set: {VLLM_DISABLE_COMPILE_CACHE: "1"}, cost: speed, why: so that vLLM does not save the compiled model}
    - text: ["getpwuid(): uid not found", No username set in the environment]
      raised: true
      advice: PyTorch names its compile cache after the user, and this user ID has no name. Set USER to any name.
      fixes: [{set: {USER: engine}, cost: none, why: so that PyTorch can name its compile cache}]

  toolchain:
    - text: Failed to find C compiler
      advice: Triton needs a C compiler. Install gcc (build-essential), or set CC to a compiler's path.
      fixes: [{set: {CC: "{c_compiler}"}, cost: none, why: so that Triton finds a C compiler}]
    - text: [No working C++ compiler found, Failed to find C++ compiler, CppCompileError]
      advice: torch.compile needs a working C++ compiler. Install a recent g++, or set CXX. In vLLM, --enforce-eager avoids compiling.
      fixes: *no_compile
    - text: "Python.h: No such file"
      advice: Triton needs Python's headers. Install python3-dev (or python3-devel) for the engine's version of Python.
    - text: [NVCC compilation failed, NVCC version should be, DeepGEMM backend is, DeepGEMM is not available]
      raised: true
      advice: >-
        DeepGEMM is missing, or cannot compile its kernels. Set CUDA_HOME to a CUDA toolkit of 12.9 or
        later, or do without it: VLLM_USE_DEEP_GEMM=0, or SGLANG_ENABLE_JIT_DEEPGEMM=0.
      fixes: [*cuda_home, *no_deep_gemm]
    - text: [Could not find nvcc, nvcc not found at, "nvcc: not found", "nvcc: No such file or directory", CUDA_HOME environment variable is not set]
      advice: &no_nvcc >-
        The engine compiles kernels at start-up, and finds no nvcc. Install the CUDA toolkit and set
        CUDA_HOME. To do without, use VLLM_USE_FLASHINFER_SAMPLER=0 and --attention-backend TRITON_ATTN
        in vLLM, or --attention-backend triton --sampling-backend pytorch in SGLang.
      fixes: &without_nvcc [*cuda_home, *native_sampler, *triton_attention]
    - {text: No such file or directory, match: "directory: '(?:[^' ]{0,200}/)?nvcc'", advice: *no_nvcc, fixes: *without_nvcc}
    - text: [No such file or directory, Ninja is required to load C++ extensions]
      match: "directory: 'ninja'|Ninja is required"
      advice: The engine compiles kernels with ninja, which is not on PATH. Activate the engine's environment, or run pip install ninja.
      fixes: [{append: {PATH: "{python_bin}"}, cost: none, why: so that the engine finds the ninja of its own environment}]
    - {text: ROCM_HOME environment variable is not set, advice: "Install ROCm's compiler, and set ROCM_HOME, most often to /opt/rocm."}
    - text: [ptxas fatal, "PTXAS error", Cannot find ptxas, Internal Triton PTX codegen error]
      advice: >-
        Triton's own ptxas is missing, or too old for this GPU. Set TRITON_PTXAS_PATH to the ptxas of a
        recent CUDA toolkit, such as /usr/local/cuda/bin/ptxas, or install a newer Triton.
      fixes:
        - {set: {TRITON_PTXAS_PATH: "{ptxas}", TRITON_PTXAS_BLACKWELL_PATH: "{ptxas}"}, cost: none, why: so that Triton uses the CUDA toolkit's ptxas}
        - *no_compile
    - text: [cannot find -lcuda, libcuda.so cannot found]
      advice: The linker finds no libcuda.so. Add the CUDA toolkit's lib64/stubs folder to LIBRARY_PATH, or run ldconfig.
      fixes:
        - {set: {LIBRARY_PATH: "{cuda_home}/lib64/stubs"}, unless: [LIBRARY_PATH], cost: none, why: so that the linker finds libcuda.so}
    - text: [nvcc fatal, Ninja build failed, "ninja: build stopped", ninja exited with status, Error building extension, unsupported GNU version, CUDA compiler and CUDA toolkit headers are incompatible]
      advice: &build_failed >-
        A kernel did not compile; the compiler's first error says why. Set CUDA_HOME to a complete toolkit
        that matches PyTorch's CUDA and knows this GPU. To avoid FlashInfer's kernels, use
        VLLM_USE_FLASHINFER_SAMPLER=0 and --attention-backend TRITON_ATTN in vLLM, or
        --attention-backend triton --sampling-backend pytorch in SGLang.
      fixes: *without_nvcc
    - text: ": No such file or directory"
      match: 'fatal error: (?:cu|nv)\S{1,200}: No such file'
      advice: *build_failed
      fixes: *without_nvcc
    - {text: [SM 120 requires CUDA >=, SM 12.1+ requires CUDA >=], raised: true, advice: *build_failed, fixes: *without_nvcc}
    - {text: No such file or directory, match: "directory: '(?:[^' ]{0,200}/)?(?:gcc|g\\+\\+|cc|c\\+\\+|ptxas|hipcc|ldconfig|lscpu)'"}
    - {text: ": No such file or directory", match: 'fatal error: \S{1,200}\.(?:h|hpp|cuh): No such file'}
    - text: CalledProcessError
      match: '\b(?:gcc|g\+\+|cc|nvcc|ninja|clang|ptxas)\b'
      advice: >-
        A compiler failed; its own error is above the traceback. Most often python3-dev, libcuda.so or
        the CUDA toolkit (CUDA_HOME) is missing.
    - text: [GLIBC, CXXABI_]
      match: "(?:GLIBC(?:XX)?|CXXABI)_[\\w.]{1,20}' not found"
      advice: The build needs a newer C or C++ library than this system has. Use the engine's container image, or a newer libstdc++.
    - text: ["undefined symbol: ", cuDNN version incompatibility]
      match: 'symbol: _{0,2}(?:nvJitLink|cublas|cusparse|cudnn|nccl|cupti)|cuDNN version'
      advice: >-
        A CUDA library of another version was loaded in place of PyTorch's own. Unset LD_LIBRARY_PATH, or
        reinstall PyTorch together with its nvidia packages.
      fixes: *own_libraries
    - text: ["undefined symbol: ", operator torchvision::nms does not exist]
      advice: >-
        A compiled package was built for another version of PyTorch or CUDA. Reinstall the package that the
        line names, for the installed PyTorch, or reinstall the engine in a clean environment.
    - text: cannot open shared object file
      match: '(?P<library>lib(?:cudart|cublas|cublasLt|nvrtc)\.so\.(?P<major>\d{1,3})): cannot open'
      raised: true
      advice: >-
        A package was built for CUDA {major}, and {library} is not installed. Install the builds of the
        engine and of PyTorch for one version of CUDA, or add that library's folder to LD_LIBRARY_PATH.
    - text: cannot open shared object file
      match: '(?:^|Error: |shared libraries: )(?P<library>lib[\w.+-]{1,80}): cannot open'
      advice: The loader cannot find {library}. Install the package that provides it, or add its folder to LD_LIBRARY_PATH.
    - {text: cannot open shared object file, raised: true}
    - text: is already used by a Transformers
      advice: The installed Transformers is too new for this engine. Upgrade the engine, or install the Transformers that it was released with.
    - text: "'_OpNamespace' "
      raised: true
      advice: The engine's compiled kernels are missing, or were built without this one. Reinstall a build for this GPU and PyTorch.
    - text: flashinfer
      match: 'does not match flashinfer\S{0,20} version'
      raised: true
      advice: FlashInfer's packages differ in version. Install flashinfer-python, flashinfer-cubin and flashinfer-jit-cache in one version.
    - text: [less than the minimum required version, with minimum required version, is required for a normal functioning, upgrade torch to at least]
      advice: A package has the wrong version. Install the version that the line asks for.
    - text: [numpy.dtype size changed, Numpy is not available, numpy.core.multiarray failed to import]
      raised: true
      advice: A compiled package was built for another NumPy. Upgrade the package that the traceback names, or install "numpy<2".
    - text: MKL_THREADING_LAYER=INTEL is incompatible
      advice: Set MKL_THREADING_LAYER=GNU.
      fixes: [{set: {MKL_THREADING_LAYER: GNU}, cost: none, why: so that MKL and PyTorch use one OpenMP library}]
    - text: "`hf_transfer`"
      raised: true
      advice: &hf_transfer The download with hf_transfer failed, or the package is missing. Unset HF_HUB_ENABLE_HF_TRANSFER.
      fixes: &no_hf_transfer
        - {remove: [HF_HUB_ENABLE_HF_TRANSFER], cost: speed, why: so that the model is downloaded without hf_transfer}
    - {text: "'hf_transfer' package is not available", advice: *hf_transfer, fixes: *no_hf_transfer}
    - text: Error while finding module specification for
      advice: &not_installed The engine is not installed for this Python. Activate its environment, or give the full path.
    - {text: ": No module named ", match: 'python[\d.]*: No module named ', advice: *not_installed}
    - text: "ModuleNotFoundError: "
      match: "No module named '(?P<module>[\\w.]{1,100})'"
      raised: true
      echo: true
      advice: >-
        Python finds no module {module}. Install its package in the engine's environment. If the package is
        there, its version does not suit this engine.
    - text: cannot import name
      raised: true
      echo: true
      advice: &versions_differ >-
        Two packages, or the model's own code and Transformers, have versions that do not work together.
        Run pip check, and install the versions that this engine and the model's card ask for.
    - {text: ["ModuleNotFoundError: ", "ImportError: ", PackageNotFoundError], raised: true, echo: true}
    - text: has no attribute
      match: "module '(?:torch|triton|transformers|flashinfer|flash_attn|sgl_kernel|xformers|deep_gemm|aiter|numpy)\\b|(?:Config|Tokenizer|TokenizerFast|Processor|Backend)(?:' object)? has no attribute"
      raised: true
      echo: true
      advice: *versions_differ
    - text:
        - "`rope_scaling` must be a dictionary with"
        - Missing required keys in `rope_
        - is not currently imported
        - specified in the tokenizer config was not found
        - AmbiguousGlobalPerLayerAttributeError
      echo: true
      advice: The installed Transformers does not suit this model or this engine. Upgrade the engine, and install the Transformers that it requires.
    - text: [CUBLAS_STATUS_INVALID_VALUE, CUDNN_STATUS_SUBLIBRARY]
      raised: true
      echo: true
      advice: Most often, LD_LIBRARY_PATH holds CUDA libraries of another version than PyTorch's own. Try without it.
      fixes: *own_libraries
    - text: [Please install, please install, pip install, is not installed, NIXL is not available]
      raised: true
      echo: true
      advice: Install the package that the line names in the engine's environment.

  shm:
    - text: [Error while creating shared memory segment, Error while attaching to shared memory segment, failed to extend /dev/shm]
      warning: true
      advice: >-
        /dev/shm is too small for NCCL. Enlarge it with --shm-size or --ipc=host, or in a pod with an emptyDir
        of medium Memory. NCCL_SHM_DISABLE=1 does without it, more slowly.
      fixes: [{min_gpus: 2, set: {NCCL_SHM_DISABLE: "1"}, cost: speed, why: so that NCCL does not need /dev/shm}]
    - exceeds memory available in /dev/shm
    - {text: /dev/shm, match: 'No space left on device'}
    - unable to write to file </torch_
    - unable to allocate shared memory(shm)
    - insufficient shared memory (shm)
    - {text: Bus error, echo: true}
    - {text: SIGBUS, echo: true}

  nccl:
    - text: custom_all_reduce
      match: 'Cuda error \S{0,300}custom_all_reduce'
      unless: out of memory
      advice: >-
        The engine's own all-reduce does not work between these GPUs. Add --disable-custom-all-reduce, or
        take expandable_segments out of PYTORCH_CUDA_ALLOC_CONF.
      fixes: &without_peer_access
        - *no_custom_all_reduce
        - engines: [vllm, sglang]
          min_gpus: 2
          set: {--disable-custom-all-reduce: true, NCCL_P2P_DISABLE: "1"}
          cost: speed
          why: so that nothing uses peer-to-peer access between the GPUs
        - {<<: *no_p2p, engines: [trtllm]}
    - text: [peer access is not supported between, when batch testing peer-to-peer, peer mapping resources exhausted]
      unless: Setup Custom allreduce failed
      advice: These GPUs cannot reach each other's memory. Add --disable-custom-all-reduce, and set NCCL_P2P_DISABLE=1.
      fixes: *without_peer_access
    - text: [CUDASymmetricMemory, SymmDeviceMemory]
      raised: true
      unless: out of memory
      advice: PyTorch's symmetric memory does not work between these GPUs. Set VLLM_ALLREDUCE_USE_SYMM_MEM=0, or leave out SGLang's --enable-symm-mem.
      fixes:
        - {engines: [vllm], versions: ">=0.11", set: {VLLM_ALLREDUCE_USE_SYMM_MEM: "0"}, cost: speed, why: &no_symmetric so that the all-reduce does not use symmetric memory}
        - {engines: [sglang], remove: [--enable-symm-mem, --enable-torch-symm-mem], cost: speed, why: *no_symmetric}
    - text: [Failed to bind NVLink SHARP, "transport/nvls.cc"]
      match: 'NCCL WARN|Failed to bind'
      advice: NVLink multicast does not work here. Set NCCL_NVLS_ENABLE=0, and check nvidia-fabricmanager on the host.
      fixes: *no_nvls
    - text: Set NCCL_MNNVL_ENABLE=0 to ignore
      advice: Multi-node NVLink is not set up. Configure IMEX, or set NCCL_MNNVL_ENABLE=0.
      fixes: [{set: {NCCL_MNNVL_ENABLE: "0"}, cost: speed, why: so that NCCL does not use multi-node NVLink}]
    - text: P2P is disabled between NVLINK connected GPUs
      unless: NCCL INFO
      advice: NVLink between two GPUs is down, which may be a hardware fault. NCCL_P2P_DISABLE=1 does without it.
      fixes: *no_p2p
    - text: [Call to ibv_, "NET/IB: Got completion from peer", "NET/IB : Got completion"]
      unless: 'NCCL INFO|retrying|Cannot allocate memory'
      echo: true
      advice: >-
        InfiniBand failed. Check NCCL_IB_HCA, NCCL_IB_GID_INDEX and that ulimit -l is unlimited.
        NCCL_IB_DISABLE=1 uses TCP, more slowly.
      fixes: [{set: {NCCL_IB_DISABLE: "1"}, cost: speed, why: so that NCCL does not use InfiniBand}]
    - text: "Bootstrap : no socket interface found"
      warning: true
      advice: NCCL finds no network interface. Set NCCL_SOCKET_IFNAME to one that `ip link` shows, or unset it.
      fixes: [{remove: [NCCL_SOCKET_IFNAME], cost: none, why: so that NCCL chooses a network interface}]
    - text: [Duplicate GPU detected, Multiple Ranks are using the same GPU]
      advice: Two ranks were given the same GPU. List each GPU once in CUDA_VISIBLE_DEVICES, and use no more ranks than GPUs.
    - text: "Unable to find address for: "
      echo: true
      advice: Gloo finds no such network interface. Set GLOO_SOCKET_IFNAME to one that `ip link` shows, or unset it.
      fixes: [{remove: [GLOO_SOCKET_IFNAME], cost: none, why: so that Gloo chooses a network interface}]
    - text: Gloo connectFullMesh failed
      echo: true
      advice: The ranks cannot reach each other over TCP. Set GLOO_SOCKET_IFNAME to the interface that joins the nodes, or to lo on one node.
      fixes: [{set: {GLOO_SOCKET_IFNAME: lo}, cost: none, why: so that the ranks meet on the loopback interface}]
    - text: [The client socket has timed out, The client socket has failed to connect to any, " clients joined"]
      raised: true
      echo: true
      advice: >-
        A rank could not reach the first one, or was never started. On several nodes, check the master's address
        and the firewall. On one node, vLLM may have chosen an address that it cannot reach: set VLLM_HOST_IP=127.0.0.1.
      fixes: [{engines: [vllm], set: {VLLM_HOST_IP: 127.0.0.1}, cost: none, why: so that the ranks meet on the loopback interface}]
    - text: [unhandled system error, unhandled cuda error, ncclSystemError, ncclUnhandledCudaError]
      echo: true
      advice: >-
        NCCL failed, and NCCL_DEBUG=INFO shows why. The usual cures are a larger /dev/shm (--shm-size or
        --ipc=host), NCCL_P2P_DISABLE=1, NCCL_CUMEM_HOST_ENABLE=0 and NCCL_NVLS_ENABLE=0.
      fixes:
        - {min_gpus: 2, set: {NCCL_CUMEM_HOST_ENABLE: "0", NCCL_NVLS_ENABLE: "0"}, cost: speed, why: since containers and virtual machines often lack what these two features need}
        - *no_p2p
        - {min_gpus: 2, set: {NCCL_P2P_DISABLE: "1", NCCL_SHM_DISABLE: "1"}, cost: speed, why: so that the GPUs exchange data through sockets}
    - text: [NCCL error, RCCL error, NCCL Error, DistBackendError, DistStoreError, DistNetworkError]
      echo: true
    - text: [Watchdog caught collective operation timeout, Timeout at NCCL work, ProcessGroupNCCL's watchdog got stuck]
      echo: true
      advice: >-
        A rank waited too long for the others. Look for an earlier error on another rank. If it happens at
        every start, try NCCL_P2P_DISABLE=1 and --disable-custom-all-reduce.
    - {text: nccl, match: 'nccl(?:Internal|Remote)Error|ncclInvalid(?:Usage|Argument)', echo: true}
    - text: [Could not find any running Ray instance, Failed to connect to GCS]
      raised: true
      advice: The Ray cluster cannot be reached. Check `ray status` and RAY_ADDRESS.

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
    - text: [GatedRepoError, You are trying to access a gated repo, Cannot access gated repo, is a gated repository]
      advice: The model is gated. Accept its terms on its page at Hugging Face, and set HF_TOKEN to a token of that account.
    - text: [RepositoryNotFoundError, Repository Not Found for url, is not a local folder and is not a valid model identifier, is not a local folder or a valid repository]
      advice: No such model was found. Check its name or path. If it is private, set HF_TOKEN.
    - {text: [RevisionNotFoundError, is not a valid git identifier], advice: "The model has no such branch, tag or commit. Correct --revision."}
    - {text: EntryNotFoundError, raised: true}
    - text: [HFValidationError, Repo id must, Incorrect path_or_model_id]
      advice: The model's path does not exist, so it was taken for a name on the Hub. Check the path, and in a container its mount.
    - text: [OfflineModeIsEnabled, Cannot find an appropriate cached snapshot folder]
      advice: The model is not in the cache, and the Hub is turned off or out of reach. Download the model, check HF_HOME, or unset HF_HUB_OFFLINE.
    - text: [does not appear to have a file named, does not appear to have files named, IncompleteSnapshotError, shard file(s) missing from]
      advice: A file of the model is missing. Check that the path is the folder with config.json, and download the model again.
    - text: ["We couldn't connect to '", There was a specific connection error when trying to load]
      advice: &no_hub >-
        The Hub cannot be reached. Check the network, https_proxy and HF_ENDPOINT, or give the path of a
        local copy. If the model is already downloaded, set HF_HUB_OFFLINE=1.
    - Can't load the configuration of
    - Can't load tokenizer for
    - Can't load image processor for
    - Can't load feature extractor for
    - text: Couldn't instantiate the backend tokenizer
      advice: The tokenizer's files are missing, or need another package. Check for tokenizer.json, and install sentencepiece and tiktoken.
    - text: data did not match any variant of untagged enum
      advice: The installed tokenizers package is too old for this tokenizer.json. Upgrade tokenizers and Transformers.
    - Unrecognized model in
    - is not a valid JSON file
    - text: [SafetensorError, Error while deserializing header, PytorchStreamReader failed, invalid load key, Consistency check failed]
      advice: A weights file is cut short, or is only a Git LFS pointer. Download it again; `autolaunch doctor` names the file.
    - text: [Cannot find any model weights with, No model weights found in]
      advice: The model's folder holds no weights in a format that the engine reads. Check that the download is complete, and --load-format.
    - text: [weights were not initialized from, There is no module or parameter named, Attempted to load weight, size mismatch for]
      unless: 'result-size mismatch'
      advice: &other_layout >-
        The checkpoint's tensors are not those that the engine expects for this architecture and quantization.
        Upgrade the engine, leave out --quantization, or take a checkpoint that was made for this engine.
    - {text: "KeyError: '", match: '\.(?:weight|bias|qweight|qzeros|g_idx|\w{0,20}scale)\w{0,20}''$', raised: true, advice: *other_layout}
    - {text: [Detected some but not all shards of, was never loaded], raised: true, advice: *other_layout}
    - {text: loaded_weight.s, match: 'assert [^#]{0,80}loaded_weight\.s(?:hape|ize)', advice: *other_layout}
    - text: Cannot find the config file for
      advice: The checkpoint is not quantized with the method that --quantization names. Leave that flag out.
      fixes: &default_quantization
        - {engines: [vllm, sglang], remove: [--quantization], cost: capacity, why: so that the weights are loaded as the checkpoint stores them}
    - {text: No such file or directory, match: '\.safetensors|config\.json|tokenizer\S{0,20}\.(?:json|model)|\.gguf|\.bin\b'}
    - text: ["[Errno 28] No space left on device", No space left on device (os error 28), Disk quota exceeded]
      unless: /dev/shm
      advice: The disk is full. Free space in the model cache, or move it with HF_HOME.
    - text: ["Read-only file system", "[Errno 13] Permission denied", PermissionError at]
      match: 'huggingface|models--|\.cache|hub\b|/models?\b'
      advice: The cache cannot be written. Fix its permissions, or move it with HF_HOME.
    - text: ["contains custom code which must be executed", "trust_remote_code=True"]
      raised: true
      advice: The model brings code of its own. Read it, then add --trust-remote-code.
      fixes:
        - &trust {engines: [vllm, sglang], set: {--trust-remote-code: true}, cost: security, why: which runs the code that comes with the model}
        - {<<: *trust, engines: [trtllm], set: {--trust_remote_code: true}}
    - text: error downloading or loading vocab file
      advice: >-
        gpt-oss downloads its vocabulary at start-up, and could not. Put o200k_base.tiktoken in a folder, and
        set TIKTOKEN_ENCODINGS_BASE to that folder.
    - text: CAS service error
      transient: true
      advice: The download through Xet failed. Start again, or set HF_HUB_DISABLE_XET=1.
      fixes: [{set: {HF_HUB_DISABLE_XET: "1"}, cost: speed, why: so that the model is downloaded over plain HTTPS}]
    - text: [ChunkedEncodingError, IncompleteRead, peer closed connection without sending complete]
      transient: true
    - text: [Read timed out, Server Error, Too Many Requests, ReadTimeout]
      match: 'huggingface|hf\.co|HfHub|httpx\.ReadTimeout'
      transient: true
    - text: CERTIFICATE_VERIFY_FAILED
      raised: true
      echo: true
      advice: >-
        A server's certificate is not trusted, as happens behind a proxy that inspects TLS. Set SSL_CERT_FILE
        and REQUESTS_CA_BUNDLE to a file that holds your organisation's certificate.
    - {text: "ConnectionPool(host='huggingface.co'", raised: true, transient: true, advice: *no_hub}
    - {text: [HfHubHTTPError, FileMetadataError, Weights only load failed, Unrecognized configuration class], raised: true, echo: true}

  unsupported:
    - text: Assertion error
      match: '(?:jit_kernels|deep_?gemm|csrc/(?:apis|jit|utils))\S{0,200}\.hpp:'
      unless: 'OUT_OF_MEMORY|out of memory'
      advice: DeepGEMM cannot run this model on this GPU. Set VLLM_USE_DEEP_GEMM=0, or SGLANG_ENABLE_JIT_DEEPGEMM=0.
      fixes: *no_deep_gemm
    - text: [no kernel image is available, hipErrorNoBinaryForGpu, "HIP error: invalid device function"]
      advice: >-
        This build has no kernel for this GPU. Install builds of the engine and of PyTorch that include its
        architecture. If only attention lacks it, use --attention-backend TRITON_ATTN (SGLang: triton).
      fixes: &other_attention [*default_attention, *triton_attention]
    - text: [is not compatible with the current PyTorch installation, The current PyTorch install supports CUDA capabilities]
      warning: true
      echo: true
      advice: This PyTorch has no kernels for this GPU. Install builds of the engine and of PyTorch that include its architecture.
    - text: "out of resource: shared memory"
      advice: >-
        A Triton kernel needs more on-chip memory than this GPU has; /dev/shm has no part in it. Try another
        --attention-backend, leave out --kv-cache-dtype, or upgrade the engine.
      fixes: [*default_attention, *default_kv_dtype, *default_moe]
    - text: [Bfloat16 is only supported on GPUs with compute capability, "Feature '.bf16' requires"]
      advice: >-
        This GPU has no bfloat16. Use --dtype float16, which can change the answers a little; with
        --allow float16, autolaunch sets it.
      fixes: *float16
    - text: is not supported for quantization method
      match: 'Supported dtypes: \[torch\.float16\]'
      advice: This quantization method runs only in float16. Use --dtype float16, or leave out --quantization so that the engine chooses other kernels.
      fixes: [*default_quantization, *float16]
    - text: is not supported for quantization method
      match: 'Supported dtypes: \[torch\.(?P<type>\w{1,20})'
      advice: This quantization method needs another type. Use --dtype {type}.
      fixes: [{engines: [vllm, sglang], set: {--dtype: "{type}"}, cost: answers, why: which this quantization method supports}]
    - text: [KV cache is not supported by the Triton, kv-cache is not supported with fp8 checkpoints, kv-cache on this device, KV cache is not supported with MLA, only supports kv-cache-dtype of, is not supported by the CPU attention backend]
      advice: This type of KV cache does not work with this GPU, backend or checkpoint. Leave out --kv-cache-dtype, or choose another --attention-backend.
      fixes: [*default_attention, *default_kv_dtype]
    - text: not supported in this architecture
      advice: >-
        This GPU lacks a number format that a kernel uses; FP8 (fp8e4nv) needs compute capability 8.9. Leave out
        --kv-cache-dtype and --quantization, or take a 16-bit, AWQ or GPTQ checkpoint.
      fixes: [*default_kv_dtype, *default_quantization]
    - text: [is not supported for the current GPU, is only supported on CUDA devices with compute capability, quantization is currently not supported in, Current platform does not support]
      unless: 'Ignor|[Dd]isabl|[Ss]kip'
      advice: >-
        This GPU cannot run that quantization. If you set --quantization, leave it out; otherwise take a
        checkpoint in another format, such as AWQ, GPTQ or 16-bit.
      fixes: *default_quantization
    - text: No valid attention backend found
      advice: >-
        No attention backend accepts these settings on this GPU; the line gives each one's reason. Leave out
        --kv-cache-dtype and --block-size, or upgrade the engine.
      fixes:
        - {engines: [vllm], remove: [--block-size], cost: speed, why: so that the attention backend chooses the block size}
        - *default_kv_dtype
    - text: This flash attention build does not support
      advice: >-
        This FlashAttention build lacks a feature that the model needs. For an image encoder, add
        --mm-encoder-attn-backend TORCH_SDPA (SGLang: --mm-attention-backend sdpa). Otherwise use
        --attention-backend TRITON_ATTN (SGLang: triton).
      fixes:
        - *other_attention
        - {engines: [vllm], versions: ">=0.13", set: {--mm-encoder-attn-backend: TORCH_SDPA}, cost: speed, why: &sdpa so that the image encoder uses PyTorch's attention}
        - {engines: [sglang], set: {--mm-attention-backend: sdpa}, cost: speed, why: *sdpa}
    - text:
        - is not valid for this configuration
        - Sinks are only supported in FlashAttention 3
        - "Supported head sizes are: "
        - only supports Ampere GPUs or newer
        - FlashInfer requires GPUs with sm75 or higher
        - FlashInfer requires sm75+
        - FlashAttention v3 Backend requires
        - backend can only be used with
        - Please use a different backend
        - Please use a different prefill backend
        - Please use a different decode backend
        - attention backend, but got the following
        - is required for Llama4 model
        - "Unsupported FA version: "
        - No operator found for `memory_efficient_attention_forward`
        - "Error in function 'TllmGenFmhaRunner'"
      advice: >-
        This attention backend does not work with this GPU or model. Leave out --attention-backend and
        VLLM_ATTENTION_BACKEND, or choose TRITON_ATTN (SGLang: triton; vLLM before 0.11: TRITON_ATTN_VLLM_V1).
      fixes: *other_attention
    - text: No supported CUDA architectures found for major versions
      raised: true
      advice: >-
        FlashInfer has no such kernel for this GPU. Choose another --attention-backend or MoE backend
        (--moe-backend; SGLang: --moe-runner-backend), or upgrade the engine.
      fixes: [*default_moe, *other_attention]
    - text: [in AlignedAllocator, Buffer overflow when allocating memory for]
      advice: >-
        FlashInfer's workspace is too small for this model. Set VLLM_FLASHINFER_WORKSPACE_BUFFER_SIZE or
        SGLANG_FLASHINFER_WORKSPACE_SIZE to 2147483648, or choose another --attention-backend.
      fixes:
        - {engines: [vllm], versions: ">=0.20", set: {VLLM_FLASHINFER_WORKSPACE_BUFFER_SIZE: 2147483648}, cost: capacity, why: &workspace which gives FlashInfer a workspace of 2 GiB}
        - {engines: [sglang], versions: ">=0.5.5", set: {SGLANG_FLASHINFER_WORKSPACE_SIZE: 2147483648}, cost: capacity, why: *workspace}
        - *triton_attention
    - text: [MoE backend supports the deployment configuration, does not support the deployment configuration, " MoE. Expected one of", Failed to initialize cutlass TMA WS grouped gemm]
      raised: true
      advice: >-
        No MoE kernel accepts this quantization, GPU and parallel layout. Leave out --moe-backend and
        VLLM_USE_FLASHINFER_MOE_*, try --moe-backend marlin, or take a checkpoint in another format.
      fixes:
        - *default_moe
        - {engines: [vllm], versions: ">=0.20", set: {--moe-backend: marlin}, cost: speed, why: since Marlin's kernels run on most GPUs}
    - text: [Transformers does not recognize this architecture, are not supported for now, is not a registered model in the Transformers library, Unknown gguf model_type]
      advice: The engine, or its Transformers, does not know this model's architecture. Upgrade them to the versions that the model's card names.
    - text: [Unknown quantization method, Invalid quantization method]
      advice: This version of the engine does not know that quantization method. Check --quantization, upgrade the engine, or take another checkpoint.
    - text: Illegal instruction
      advice: The build uses instructions that this CPU lacks, such as AVX-512. Install or compile a build for this CPU.
    - text: Cannot re-initialize CUDA in forked subprocess
      advice: Something used CUDA before the workers were forked. In vLLM, set VLLM_WORKER_MULTIPROC_METHOD=spawn.
      fixes: [{engines: [vllm], set: {VLLM_WORKER_MULTIPROC_METHOD: spawn}, cost: none, why: so that each worker starts CUDA afresh}]
    - text: [when stream is capturing, due to a previous error during capture]
      raised: true
      echo: true
      advice: A kernel cannot be captured in a CUDA graph. Choose another --attention-backend, or turn CUDA graphs off (--enforce-eager in vLLM).
      fixes: [*default_attention, *no_graphs]
    - text: ["[aiter]", aiter/, "aiter."]
      match: '\baiter'
      raised: true
      echo: true
      advice: One of AMD's AITER kernels failed. Set VLLM_ROCM_USE_AITER=0, or SGLANG_USE_AITER=0.
      fixes:
        - {engines: [vllm], set: {VLLM_ROCM_USE_AITER: "0"}, cost: speed, why: &no_aiter so that other kernels replace AITER's}
        - {engines: [sglang], set: {SGLANG_USE_AITER: "0"}, cost: speed, why: *no_aiter}
    - text: ["InductorError: ", "BackendCompilerFailed: ", "torch._dynamo.exc."]
      match: 'exc\.\w{1,60}: '
      echo: true
      advice: torch.compile failed on this model. Add --enforce-eager in vLLM, or leave out --enable-torch-compile in SGLang.
      fixes: [*fresh_cache, *no_compile]
    - text: ["PassManager::run failed", "errors.CompilationError: ", "LLVM ERROR: "]
      echo: true
      advice: Triton cannot compile a kernel for this GPU. Install the Triton that PyTorch asks for, or choose another --attention-backend.
      fixes: *default_attention
    - text: [an illegal memory access was encountered, an illegal instruction was encountered, unspecified launch failure, Memory access fault by GPU, HSA_STATUS_ERROR_EXCEPTION]
      transient: true
      advice: >-
        A GPU kernel faulted, which is usually a bug in the engine for this model and card, and no
        lack of memory. Try another --attention-backend, no CUDA graphs (--enforce-eager in vLLM) or
        another engine version, and look for Xid lines in dmesg.
    # SGLang wraps every error of graph capture in these, so they come after the rules for those errors.
    - text: [Capture prefill CUDA graph failed, Piecewise CUDA Graph failed with error]
      unless: &no_fault_of_graphs '(?i)memory|alloc|nccl|gloo|connection|import|no module|\{e\}'
      advice: >-
        The CUDA graphs for prefill cannot be captured for this model. Add --disable-prefill-cuda-graph, or
        before SGLang 0.5.14 --disable-piecewise-cuda-graph.
      fixes:
        - {engines: [sglang], versions: ">=0.5.14", set: {--cuda-graph-backend-prefill: disabled}, cost: speed, why: &only_decode so that CUDA graphs are captured only for decoding}
        - {engines: [sglang], versions: ">=0.5.10 <0.5.14", set: {--disable-piecewise-cuda-graph: true}, cost: speed, why: *only_decode}
    - text: "Capture cuda graph failed: "
      unless: *no_fault_of_graphs
      advice: >-
        A kernel failed in CUDA graph capture, and not for lack of memory. Try --attention-backend triton. As a last
        resort add --disable-decode-cuda-graph, or before SGLang 0.5.14 --disable-cuda-graph.
      fixes: [*other_attention, *no_graphs]
    - {text: NotImplementedError, raised: true, echo: true}
    - text: [not supported, Unsupported, unsupported, _STATUS_NOT_SUPPORTED, _STATUS_ARCH_MISMATCH, UVA is not available, not support, doesn't support, not yet support, only support, not implemented for, is not implemented]
      unless: "TypeError: "
      raised: true
      echo: true
    - text: [requires, Requires, only available on]
      match: '\b(?:[Ss][Mm]_? ?[>\d]|Hopper|Blackwell|Ampere|compute capability|ROCm|AMX)'
      raised: true
      echo: true
      advice: The model, or a backend that the command chooses, needs another GPU. Leave out that option, or take a checkpoint in another format.
      fixes: [*default_attention, *default_moe]

  port_in_use:
    - text: [ddress already in use, EADDRINUSE, server socket has failed to]
      match: 'ZMQError|EADDRINUSE|DistNetworkError|server socket has failed'
      transient: true
      advice: An internal port was taken between being chosen and being bound. Start again.
    - ddress already in use

  bad_arguments:
    - text: "error: unrecognized arguments"
      match: 'arguments: --(?P<flag>[\w.-]{1,80})'
      advice: This version of the engine has no --{flag}. Check its spelling; if it was renamed or removed, replace it or leave it out.
    - text: "error: unrecognized arguments"
      advice: The engine takes these words for no flag's value. Check the quotes around JSON, and for a space after a backslash that ends a line.
    - text: "error: argument "
      match: 'argument --(?P<flag>[\w.-]{1,80})\S{0,80} invalid choice'
      advice: This version of the engine does not have that value of --{flag}. Choose one that the line lists, or upgrade the engine.
    - {text: "error: argument ", match: 'argument --(?P<flag>[\w.-]{1,80})', advice: "Correct the value of --{flag}, as the line says."}
    - "error: argument "
    - {text: "error: ambiguous option", advice: That flag is now the start of several others. Write the one that you mean in full.}
    - "error: the following arguments are required"
    - text: must be divisible by tensor parallel size
      advice: Set --tensor-parallel-size to a number that divides the attention heads, and use the other GPUs with --pipeline-parallel-size.
      fixes: &dividing_tp
        - engines: [vllm, sglang]
          set: {--tensor-parallel-size: "{dividing_tp}", --pipeline-parallel-size: "{remaining_pp}"}
          cost: speed
          why: so that the attention heads divide evenly among the same GPUs
    # These assertions have no message, so only the traceback's source line shows them.
    - text: ["tp_size == 0", "tp_size % "]
      match: 'assert [\w. (]{0,80}(?:heads % [\w.]{0,40}tp_size|tp_size % [\w.]{0,60}heads)'
      advice: The model's heads cannot be divided among this many ranks. Choose a --tensor-parallel-size that divides them, usually 2, 4 or 8.
      fixes: [*dividing_tp, *smaller_tp]
    - text: [is not divisible by weight quantization, must be divisible by moe_tp_size, "For quantized MoE models, please make sure"]
      match: "(?:up|down)'s weight|moe_tp_size"
      advice: >-
        The experts' quantized blocks cannot be split among this many ranks. Give each rank whole experts with
        --enable-expert-parallel (SGLang: --ep-size, equal to --tp-size), or lower --tensor-parallel-size.
      fixes:
        - {engines: [vllm], set: {--enable-expert-parallel: true}, cost: speed, why: &whole_experts so that each rank holds whole experts}
        - {engines: [sglang], versions: ">=0.5.5", set: {--ep-size: "{tp}"}, cost: speed, why: *whole_experts}
        - *smaller_tp
    - text: [is not divisible by, size is not aligned with the quantized weight shape]
      match: 'weight quantization|_per_partition|quantized weight|Error: \d{1,9} is not divisible by \d'
      advice: >-
        A layer cannot be split among this many ranks. Lower --tensor-parallel-size, and use the other GPUs with
        --pipeline-parallel-size. For a mixture of experts, --enable-expert-parallel (SGLang: --ep-size) may do.
      fixes: *smaller_tp
    - must be divisible by
    - {text: is not divisible by, raised: true}
    - {text: divisible by, match: '(?:Value|Assertion)Error', raised: true, echo: true}
    - text: does not match the quantization method specified
      advice: The checkpoint names its own quantization method. Leave out --quantization.
      fixes: [{<<: *default_quantization, cost: none}]
    - text: "invalid literal for int() with base 10: 'tcp://"
      advice: >-
        Kubernetes sets NAME_PORT=tcp://... for each service, and one of those names is the engine's own, such as
        VLLM_PORT or SGLANG_PORT. Unset it, rename the service, or set enableServiceLinks to false.
      fixes: [{remove: [VLLM_PORT, SGLANG_PORT], cost: none, why: since it holds no port number}]
    - text: [is longer than 107 characters, AF_UNIX path too long, AF_UNIX path length cannot exceed]
      advice: The path of a Unix socket is too long. Set TMPDIR, and VLLM_RPC_BASE_PATH if you use it, to a shorter folder.
      fixes: [{remove: [TMPDIR, VLLM_RPC_BASE_PATH], cost: none, why: so that the engine's sockets get a short path}]
    - text: ["ZMQError: Cannot assign requested address", "ZMQError: No such device"]
      advice: The engine's internal address is not one of this host's. Correct or unset VLLM_HOST_IP, or SGLang's --dist-init-addr.
      fixes: [{engines: [vllm], remove: [VLLM_HOST_IP], cost: none, why: so that vLLM finds this host's address itself}]
    - text: ["Cannot assign requested address", "could not bind on any address"]
      raised: true
      advice: The address to listen on is not one of this host's. Correct --host.
    - text: [yaml.scanner.ScannerError, yaml.parser.ParserError, yaml.reader.ReaderError]
      raised: true
      advice: The config file is not valid YAML. The lines after the error show where.
    - {text: No such file or directory, match: "\\.ya?ml'", advice: "The config file does not exist. Check its path, and in a container its mount."}
    # Pydantic prints the reason on a line of its own, after the exception's name.
    - {text: input_value=ArgsKwargs, match: '(?:Value error|Assertion failed), '}
    - {text: validation error, match: '\d validation errors? for', raised: true, echo: true}
    - {text: [" --", "`--"], match: '(?:Value|Type|Assertion|Runtime)Error:.{0,300}[ `]--[a-z]', raised: true, echo: true}
    - text: [VLLM_, SGLANG_]
      match: '(?:Value|Assertion)Error:.{0,300}\b(?P<variable>(?:VLLM|SGLANG)_[A-Z0-9_]{1,80})'
      raised: true
      echo: true
      advice: Set or unset {variable}, as the line says.
    - text: [compatible with, mutually exclusive, cannot be combined, cannot be used, can only be used, can only be set]
      match: (?:Value|Assertion)Error
      raised: true
      echo: true
      advice: Two settings, or a setting and this model, do not work together. Leave out one of those that the line names.
    - text: [Valid options, Valid values, Supported values, Expected one of, must be one of, must encode to exactly one token]
      match: (?:Value|Assertion|Key)Error
      raised: true
      echo: true
    # The engines name a setting as its field: max_num_seqs, tp_size, enable_eplb, moe_backend.
    - text: ["must ", requires, "annot ", "should ", "Invalid "]
      match: '(?:Value|Assertion)Error:.{0,200}\b(?:(?:max_num|max_running|max_model|enable|disable|speculative|num_speculative|cuda_?graph|kv_cache)_\w|\w{1,30}_(?:parallel_size|backend)\b|[tdep]p_size\b)'
      raised: true
      echo: true

  unknown:
    - text: Too many open files
      raised: true
      echo: true
      advice: The engine ran out of file descriptors. Raise the limit with ulimit -n 65535, LimitNOFILE or --ulimit nofile.
    - text: [can't start new thread, Thread creation failed, pthread_create failed]
      echo: true
      advice: The engine may start no more threads. Raise the limit (ulimit -u, TasksMax or --pids-limit), or lower OMP_NUM_THREADS.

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
  - {text: cannot open shared object file, match: NCCL INFO}  # an optional plugin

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
  unsupported: >-
    This build of the engine does not support the model, or one of its options, on this hardware. Leave
    out the option that the line names, or upgrade the engine.
  proxy: An HTTP proxy is in the way. Add the host to no_proxy, or unset http_proxy and https_proxy.
  compile_cache: >-
    A cache of compiled kernels is damaged, or was made by another version. Point VLLM_CACHE_ROOT
    (SGLang: SGLANG_CACHE_DIR), TRITON_CACHE_DIR, TORCHINDUCTOR_CACHE_DIR and FLASHINFER_WORKSPACE_BASE
    at an empty folder. VLLM_DISABLE_COMPILE_CACHE=1 turns vLLM's own cache off.
  bad_output: >-
    The model runs, but its output is degenerate. Try bfloat16, a KV cache that is not quantized, or
    another attention backend, and check that the download is complete.
  port_in_use: Another process is using the address. Stop it, or choose another {port}.
  bad_arguments: Change or leave out the setting that the line names. The engine's --help lists what it accepts.
  hardware: The GPU reports a hardware fault and may corrupt output. Take the node out of service.
  hang: >-
    The engine stopped making progress. To see where, run py-spy dump on its workers, or set
    NCCL_DEBUG=INFO. If it was only slow, raise --stall-timeout, or --hang-timeout if you set it.
  unknown: No known message names the cause, so no setting was changed. Read the engine's last lines.
  none: The log shows no failure.
