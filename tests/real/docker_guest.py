"""Runs inside the virtual machine: the printed line under Docker, and the pod under a kubelet."""

import contextlib
import json
import os
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import podman_guest as shared
import yaml
from podman_guest import BUILD, HERE, output

import sim

MANIFEST = Path("/srv/manifests/qwen.yaml")
CONTAINERD = """\
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "docker.io/library/pause:latest"
"""
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "staticPodPath": str(MANIFEST.parent),
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "address": "127.0.0.1",
    "readOnlyPort": 10255,
    "authentication": {"webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "resolvConf": "",
    "runtimeRequestTimeout": "15m",
    "imageGCHighThresholdPercent": 100,
    "evictionHard": {"memory.available": "10Mi"},
}


def daemon(*argv):
    with open(f"/srv/{Path(argv[0]).name}.log", "w") as log:
        subprocess.Popen(argv, stdout=log, stderr=log)


def wait_for(condition, timeout_s=900):
    deadline = time.monotonic() + timeout_s
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError, LookupError, subprocess.CalledProcessError):
            if result := condition():
                return result
        time.sleep(2)
    raise TimeoutError


def start_docker():
    output("ip", "link", "set", "lo", "up")
    Path("/etc/hosts").write_text("127.0.0.1 localhost\n")
    Path("/srv/containerd.toml").write_text(CONTAINERD)
    daemon("containerd", "--config", "/srv/containerd.toml")
    wait_for(lambda: output("ctr", "version"))
    daemon("dockerd", "--containerd", "/run/containerd/containerd.sock")
    return wait_for(lambda: output("docker", "version", "--format", "{{.Server.Version}}"))


def start_kubelet():
    shared.make_image("bare", [])
    shared.make_image("pause", [], 'ENTRYPOINT ["/bin/sleep", "1000000"]')
    made = ["-q", "-t", "ours", "--build-arg", "BASE=bare", "-f", HERE / "Containerfile"]
    output("docker", "build", *made, BUILD)
    output("docker", "save", "-o", "/srv/images.tar", "pause", "ours", "engine")
    output("ctr", "-n", "k8s.io", "images", "import", "/srv/images.tar")
    # The machine has no network, and a kubelet wants an address that is not the loopback's.
    output("ip", "address", "add", "192.0.2.1/32", "dev", "lo")
    MANIFEST.parent.mkdir()
    Path("/srv/kubelet.yaml").write_text(yaml.safe_dump(KUBELET))
    daemon(HERE / "kubelet", "--config", "/srv/kubelet.yaml", "--node-ip", "192.0.2.1")


def apply(machine, *flags):
    """Starts the example's pod with the simulated engine. Its probes and grace period stay."""
    deployment, _ = yaml.safe_load_all((HERE / "deployment.yaml").read_text())
    spec = deployment["spec"]["template"]["spec"] | {"hostNetwork": True}
    (copier,), (server,) = spec["initContainers"], spec["containers"]
    copier |= {"image": "ours", "imagePullPolicy": "Never"}
    server |= {"image": "engine", "imagePullPolicy": "Never", "resources": {}}
    server["args"] = ["--no-preflight", *flags, "vllm", *machine.command()[1:]]
    # A static pod cannot refer to a Secret.
    env = {"SIM_GPU_STATE": str(machine.state), "PATH": f"{machine.venv}/bin:/bin"}
    server["env"] = [{"name": name, "value": value} for name, value in env.items()]
    for name, path in (("rig", machine.state.parent), ("simulator", HERE)):
        spec["volumes"].append({"name": name, "hostPath": {"path": str(path)}})
        server["volumeMounts"].append({"name": name, "mountPath": str(path)})
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "qwen"}, "spec": spec}
    MANIFEST.write_text(yaml.safe_dump(pod))


def container_status():
    (pod,) = json.load(urllib.request.urlopen("http://127.0.0.1:10255/pods"))["items"] or [{}]
    return pod["status"]["containerStatuses"][0]


def history():
    lines = Path("/var/lib/autolaunch/history.jsonl").read_text().splitlines()
    return [json.loads(line)["event"] for line in lines]


def life_of_a_pod():
    machine, seen = sim.case_b("/srv", lifetime_s=3000, drain_s=20), {}
    apply(machine)
    wait_for(lambda: "failure" in history(), 1500)
    seen["during_the_repair"] = wait_for(container_status)
    seen["ready"] = wait_for(
        lambda: ((status := container_status())["ready"] or status["restartCount"]) and status
    )
    seen["completion"] = shared.completion(machine)
    MANIFEST.unlink()
    wait_for(lambda: "stopped" in history())
    seen["history"], seen["launches"] = history(), machine.launches()
    stops = Path("/srv/containerd.log").read_text().splitlines()
    seen["stops"] = [line for line in stops if "StopContainer" in line]

    apply(sim.case_b("/srv", lifetime_s=3000), "--min-context=40960")
    seen["too_small"] = wait_for(lambda: container_status()["lastState"]["terminated"], 1500)
    return seen


def main():
    sim.rig.library_folder = lambda: HERE / "nvml"  # there is no compiler here
    shared.PODMAN[:] = ["docker"]
    os.environ["PATH"] = "/usr/bin:/usr/sbin"
    try:
        seen = {"version": start_docker(), "help": output("docker", "run", "--help")}
        seen |= shared.life_of_a_container()
        print(json.dumps(seen), flush=True)
        start_kubelet()
        print(json.dumps(life_of_a_pod()))
    finally:
        logs = [*Path("/srv").glob("*.log"), *Path("/var/log/pods").glob("*/*/*.log")]
        subprocess.run(["tail", "-n", "25", *logs], stdout=sys.stderr)


if __name__ == "__main__":
    main()
