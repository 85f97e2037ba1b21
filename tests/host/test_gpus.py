"""Reading the cards and their health: the real nvidia-ml-py on a stub NVML, and a fake sysfs."""

import contextlib
import os
import shutil
import threading
from dataclasses import replace
from types import SimpleNamespace

import psutil
import pynvml
import pytest

import sim
from autolaunch.core.units import GIB, MIB
from autolaunch.host import amd, gpus, installation, memory
from autolaunch.host.monitor import Monitor
from harness import eventually
from sim.nvml import use_in_process
from sim.rig import CO_TENANT_PID

SLICED = replace(sim.CARDS["H100"], mig_gib=(39.5, 19.5))


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setattr(amd, "ROOT", tmp_path / "root")
    return amd.ROOT


@pytest.fixture
def machine(rig, monkeypatch):
    def build(*cards, **keywords):
        made = rig(gpus=cards, model="tiny", **keywords)
        use_in_process(made, monkeypatch)
        return made

    return build


@pytest.fixture
def monitor():
    with contextlib.ExitStack() as stack:
        yield lambda cards: stack.enter_context(contextlib.closing(Monitor(cards)))


def seen(**env):
    return [gpu.index for gpu in gpus.visible(gpus.installed(), env)]


def levels(findings):
    return [finding.level for finding in findings]


def test_memory_leaves_out_the_drivers_reserve_and_names_its_holder(machine):
    machine("L4").hold(0, 3)
    (card,) = gpus.installed()
    assert card.total_bytes == int(22.03 * GIB)
    assert card.free_bytes == card.total_bytes - 3 * GIB
    assert card.holders == ((CO_TENANT_PID, 3 * GIB),)
    assert (card.capability, card.driver, card.cuda) == ((8, 9), "580.82.07", (13, 0))


def test_driver_without_memory_v2_is_still_read(machine):
    machine("T4", driver=("470.256.02", 11040))
    (card,) = gpus.installed()
    assert (card.total_bytes, card.free_bytes) == (15360 * MIB, int(14.56 * GIB))


def test_gb10_without_memory_figures_has_the_hosts_memory(machine):
    machine("GB10")
    (card,) = gpus.installed()
    assert card.unified and card.total_bytes == psutil.virtual_memory().total


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (None, [0, 1, 2]),
        ("", []),
        ("2,0", [2, 0]),
        (" 1 , 2,", [1, 2]),
        ("0,-1,1", [0]),
        ("1,7,2", [1]),
        ("0,0", []),
        ("all", []),
        ("GPU-", []),
        ("9" * 5000, []),
        ("\u0661", []),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_visible_devices_are_read_as_cuda_reads_them(machine, value, expected):
    machine("L4", "L4", "L4")
    assert seen(**({} if value is None else {"CUDA_VISIBLE_DEVICES": value})) == expected


def test_start_of_a_uuid_names_a_card(machine):
    uuids = machine("L4", "L4").uuids
    assert seen(CUDA_VISIBLE_DEVICES=f"{uuids[1][:10]},{uuids[0]}") == [1, 0]


def test_unequal_cards_are_numbered_fastest_first_unless_told_otherwise(machine):
    machine("T4", "H100")
    assert seen(CUDA_VISIBLE_DEVICES="0") == [1]
    assert seen(CUDA_VISIBLE_DEVICES="0", CUDA_DEVICE_ORDER="PCI_BUS_ID") == [0]


def test_ecc_on_one_of_two_equal_cards_does_not_reorder_them(machine):
    machine("L4", replace(sim.CARDS["L4"], total_mib=24570, torch_total_gib=23.5))
    assert seen() == [0, 1]


def test_mig_slice_has_its_own_memory_and_its_cards_capability(machine):
    uuids = machine(SLICED).uuids
    old = f"MIG-{uuids[0]}"
    for name, gib in (("0", 39.5), (uuids[2], 19.5), (f"{old}/1/0", 39.5), (f"{old}/2/0", 19.5)):
        (one,) = gpus.visible(gpus.installed(), {"CUDA_VISIBLE_DEVICES": name})
        assert (one.total_bytes, one.capability, one.slices) == (gib * GIB, (9, 0), ())


@pytest.mark.parametrize(
    ("cards", "value", "reason"),
    [
        (["L4", "L4"], None, None),
        (["L4", "L4"], " 1, 0,", None),
        (["L4", "L4"], "0,-1", None),
        (["L4", replace(sim.CARDS["L4"], total_mib=24570, torch_total_gib=23.5)], "1", None),
        (["L4", "L4"], "all", "neither a number nor a UUID"),
        (["L4", "L4"], "0 1", "neither a number nor a UUID"),
        (["L4", "L4"], "GPU-f00", "matched"),
        (["L4", "L4"], "0,{1}", "mixes"),
        (["T4", "H100"], None, "PCI_BUS_ID"),
        (["T4", "H100"], "0", "PCI_BUS_ID"),
        (["T4", "H100"], "{1},{0}", None),
        (["T4", "H100"], "", None),
        ([SLICED], None, "MIG slice"),
        ([SLICED], "{0}", "MIG slice"),
        ([SLICED], "{1},{2}", "MIG slice"),
        ([SLICED], "{2}", None),
        ([SLICED], "MIG-{0}/2/0", None),
        ([SLICED], "MIG-{0}/9/0", "matched"),
        ([replace(SLICED, mig_gib=(39.5,))], None, None),
        ([replace(SLICED, mig_gib=(39.5,)), "H100"], None, "MIG slice"),
        ([replace(sim.CARDS["L4"], total_mib=0, torch_total_gib=0)], None, "memory of GPU 0"),
    ],
)
def test_guess_about_the_engines_cards_is_called_one(machine, cards, value, reason):
    uuids = machine(*cards).uuids
    env = {} if value is None else {"CUDA_VISIBLE_DEVICES": value.format(*uuids)}
    clause = gpus.uncertain(gpus.installed(), env)
    assert reason in clause if reason else clause is None


def test_bus_order_is_certain_until_a_card_is_lost(machine):
    made = machine("T4", "H100")
    env = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": "1"}
    assert gpus.uncertain(gpus.installed(), env) is None
    made.fail(0, "lost")
    assert "GPU 0 cannot be read" in gpus.uncertain(gpus.installed(), env)


def test_card_is_read_although_the_drivers_text_is_not_utf8(machine):
    state = machine("L4").state
    for name, text in (("devices", b"NVIDIA"), ("devices", b"GPU-"), ("driver", b".82")):
        (state / name).write_bytes((state / name).read_bytes().replace(text, b"\xf8\x95"))
    (card,) = gpus.installed()
    assert card.name.endswith(" L4") and card.driver.startswith("580") and card.uuid
    assert (card.total_bytes, card.error) == (int(22.03 * GIB), None)


@pytest.mark.parametrize(
    ("module", "function", "is_read"),
    [
        (pynvml, "nvmlInit", False),
        (pynvml, "nvmlDeviceGetCount", False),
        (pynvml, "nvmlDeviceGetHandleByIndex", False),
        (pynvml, "nvmlDeviceGetPciInfo", True),
        (pynvml, "nvmlDeviceGetComputeRunningProcesses", True),
        (pynvml, "nvmlShutdown", True),
        (amd, "cards", False),
    ],
)
def test_no_error_escapes_the_reading(machine, monkeypatch, module, function, is_read):
    machine("L4")
    monkeypatch.setattr(module, function, lambda *_: 1 / 0)
    assert bool(gpus.installed("rocm" if module is amd else None)) == is_read


@pytest.mark.parametrize(
    ("name", "capability", "processor", "unified"),
    [
        ("NVIDIA GB10", (12, 1), "aarch64", True),
        ("Orin (nvgpu)", (8, 7), "aarch64", True),
        ("NVIDIA Thor", (11, 0), "aarch64", True),
        ("Successor (nvgpu)", (14, 1), "aarch64", True),
        ("Unreadable (nvgpu)", (8, 9), "x86_64", False),
        ("NVIDIA GH200", (9, 0), "aarch64", False),
    ],
)
def test_unified_memory_is_the_hosts_whatever_the_cgroup_allows(
    machine, monkeypatch, root, name, capability, processor, unified
):
    machine(replace(sim.CARDS["GB10"], name=name, capability=capability))
    monkeypatch.setattr(os, "uname", lambda: SimpleNamespace(machine=processor))
    monkeypatch.setattr(memory, "CGROUP_ROOT", root)
    write(root / "memory.max", MIB)
    (card,) = gpus.installed()
    assert memory.total_and_available()[0] == MIB
    assert card.unified == unified == (card.total_bytes == psutil.virtual_memory().total)
    assert card.free_bytes > MIB or not unified


def test_lost_card_neither_hides_nor_renumbers_the_rest(machine):
    made = machine("L4", "L4", "L4")
    made.fail(1, "lost")
    assert [bool(card.error) for card in gpus.installed()] == [False, True, False]
    assert seen(CUDA_VISIBLE_DEVICES="2") == [2]
    assert seen(CUDA_VISIBLE_DEVICES=made.uuids[1]) == [1]


def test_card_that_a_cgroup_withholds_is_not_counted(machine):
    machine("L4", "L4").fail(0, "no permission")
    assert seen(CUDA_VISIBLE_DEVICES="0") == [1]


def test_wedged_driver_counts_as_no_driver(machine, monkeypatch):
    monkeypatch.setattr(gpus, "TIMEOUT_S", 0.05)
    threads = threading.active_count()
    with machine("L4").wedged():
        assert gpus.installed() is None
    eventually(lambda: threading.active_count() <= threads)


@pytest.mark.parametrize(("card", "number"), [("L4", 48), ("H100", 64), ("H100", 79), ("H100", 95)])
def test_fatal_xid_is_a_hardware_fault_said_once(machine, monitor, card, number):
    made = machine(card)
    watch = monitor(gpus.installed())
    assert watch.poll() == []
    made.xid(0, number)
    first = watch.poll()[0]
    assert (first.level, first.cause) == ("fault", "hardware")
    assert f"Xid {number}" in first.message and first.fix
    assert watch.poll() == []


@pytest.mark.parametrize("number", [13, 31, 63, 74, 94, 119])
def test_storm_of_a_lesser_xid_is_one_warning(machine, monitor, number):
    made = machine("H100")
    watch = monitor(gpus.installed())
    for expected in (["warning"], []):
        for _ in range(50):
            made.xid(0, number)
        assert levels(watch.poll()) == expected


def test_xid_of_a_stopped_process_is_not_reported(machine, monitor):
    made = machine("H100")
    watch = monitor(gpus.installed())
    made.xid(0, 45)
    assert watch.poll() == []


def test_neighbours_card_is_not_watched(machine, monitor):
    made = machine("H100", "H100")
    watch = monitor(gpus.installed()[1:])
    made.xid(0, 48)
    made.xid(0, 79)
    assert watch.poll() == []
    made.xid(1, 63)
    assert "GPU 1" in watch.poll()[0].message


@pytest.mark.parametrize(
    ("card", "damage", "expected"),
    [
        ("H100", lambda made: made.ecc(0, aggregate=7), []),
        ("H100", lambda made: made.ecc(0, volatile=1), ["warning"]),
        ("A100-80", lambda made: (made.ecc(0, 1), made.remap_pending(0)), ["warning"] * 2),
        ("T4", lambda made: made.ecc(0, volatile=1), ["warning"]),
        ("T4", lambda made: (made.ecc(0, 1), made.remap_pending(0)), ["fault", "warning"]),
        ("H100", lambda made: made.needs(0, "reset"), ["fault"]),
        ("H100", lambda made: made.needs(0, "reboot"), ["fault"]),
        ("H100", lambda made: made.needs(0, "drain and reset"), ["warning"]),
        ("H100", lambda made: made.remap_failed(0), ["fault"]),
        ("H100", lambda made: made.remap_pending(0), ["warning"]),
        ("T4", lambda made: made.remap_pending(0), ["warning"]),
        ("RTX4090", lambda made: made.xid(0, 79), ["fault"]),
        ("H100", lambda made: made.fail(0, "unknown"), ["warning"]),
        ("GB10", lambda made: None, []),
    ],
)
def test_state_from_before_the_start_is_reported_once(machine, monitor, card, damage, expected):
    damage(machine(card))
    watch = monitor(gpus.installed())
    assert levels(watch.poll()) == expected
    assert watch.poll() == []


def test_slice_is_told_of_its_cards_fault(machine, monitor):
    made = machine(SLICED)
    watch = monitor(gpus.visible(gpus.installed(), {}))
    made.xid(0, 95)
    assert levels(watch.poll()) == ["fault"]


def test_uncontained_error_stops_only_the_slice_that_it_hit(machine, monitor):
    made = machine(SLICED)
    watch = monitor(gpus.visible(gpus.installed(), {"CUDA_VISIBLE_DEVICES": made.uuids[2]}))
    made.xid(1, 31)
    assert watch.poll() == []
    made.xid(1, 95)
    made.ecc(0, volatile=1)
    assert levels(watch.poll()) == ["warning", "warning"]
    made.xid(2, 95)
    assert levels(watch.poll()) == ["fault"]


@pytest.mark.parametrize(
    ("card", "level"),
    [("A100-80", "warning"), ("H100", "warning"), ("A10G", "fault"), ("T4", "fault")],
)
def test_new_ecc_error_is_a_fault_only_where_it_is_not_contained(machine, monitor, card, level):
    made = machine(card)
    watch = monitor(gpus.installed())
    made.xid(0, 48)
    assert levels(watch.poll()) == [level, level]


def test_field_that_an_older_driver_does_not_know_is_not_believed(machine, monitor):
    machine("H100", driver=("535.104.05", 12020)).needs(0, "reset")
    assert monitor(gpus.installed()).poll() == []


def test_wedged_driver_holds_one_thread_and_is_heard_later(machine, monitor, monkeypatch):
    made = machine("H100")
    watch = monitor(gpus.installed())
    assert watch.poll() == []
    monkeypatch.setattr("autolaunch.host.monitor._WAIT_S", 0.01)
    monkeypatch.setattr("autolaunch.host.monitor._SILENCE_S", 0)
    threads = threading.active_count()
    with made.wedged():
        made.remap_failed(0)
        assert [levels(watch.poll()) for _ in range(4)] == [["warning"], [], [], []]
        assert threading.active_count() <= threads + 1
    assert eventually(watch.poll)[0].level == "fault"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{text}\n")


def amd_card(root, node, gib=192, bank_gib=None, target=90402, bus=None, function=0):
    """Lays out one node as the amdgpu driver does, and returns its card's PCI folder."""
    nodes, bus = root / "sys/class/kfd/kfd/topology/nodes", bus or node
    write(nodes / "0/properties", "cpu_cores_count 96\nsimd_count 0\ngfx_target_version 0")
    write(nodes / f"{node}/gpu_id", 5000 + node)
    write(
        nodes / f"{node}/properties",
        f"cpu_cores_count 0\nsimd_count 1216\ngfx_target_version {target}\nvendor_id 4098\n"
        f"device_id 29857\nlocation_id {bus << 8 | function}\ndomain 0\n"
        f"drm_render_minor {127 + node}\nunique_id {node << 56}",
    )
    write(
        nodes / f"{node}/mem_banks/0/properties",
        f"heap_type 1\nsize_in_bytes {(bank_gib or gib) * GIB}\nflags 0",
    )
    for device in ("kfd", f"dri/renderD{127 + node}"):
        write(root / "dev" / device, "")
    pci = root / f"sys/bus/pci/devices/0000:{bus:02x}:00.0"
    write(pci / "mem_info_vram_total", gib * GIB)
    write(pci / "mem_info_vram_used", 0)
    write(pci / "ras/umc_err_count", "ue: 0\nce: 12\nde: 0")
    return pci


@pytest.fixture
def no_nvidia(machine):
    machine()


def test_amd_cards_are_read_where_nvml_has_none(no_nvidia, root):
    pci = amd_card(root, 2)
    amd_card(root, 10, gib=64, target=90010)
    write(pci / "product_name", "AMD Instinct MI300X")
    write(pci / "mem_info_vram_used", 2 * GIB)
    write(root / "sys/class/kfd/kfd/proc/77/vram_5002", 2 * GIB)
    write(root / "sys/class/kfd/kfd/proc/77/vram_5010", 0)
    first, second = gpus.installed()
    assert (first.vendor, first.gfx, first.capability) == ("amd", "gfx942", None)
    assert (first.name, first.free_bytes) == ("AMD Instinct MI300X", 190 * GIB)
    assert (first.holders, second.holders) == (((77, 2 * GIB),), ())
    assert (second.name, second.total_bytes) == ("AMD gfx90a", 64 * GIB)


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({}, [0, 1, 2]),
        ({"HIP_VISIBLE_DEVICES": "2,0,2"}, [2, 0]),
        ({"CUDA_VISIBLE_DEVICES": "1"}, [1]),
        ({"HIP_VISIBLE_DEVICES": "2", "CUDA_VISIBLE_DEVICES": "1"}, [2]),
        ({"ROCR_VISIBLE_DEVICES": "1,2", "HIP_VISIBLE_DEVICES": "1"}, [2]),
        ({"ROCR_VISIBLE_DEVICES": "2", "HIP_VISIBLE_DEVICES": "2"}, []),
        ({"ROCR_VISIBLE_DEVICES": "GPU-0200000000000000"}, [1]),
        ({"ROCR_VISIBLE_DEVICES": ""}, []),
        ({"HIP_VISIBLE_DEVICES": ""}, [0, 1, 2]),
    ],
)
def test_hip_numbers_what_rocr_leaves(no_nvidia, root, env, expected):
    for node in (1, 2, 3):
        amd_card(root, node, gib=64 * node)
    assert seen(**env) == expected


def test_amd_card_that_a_container_was_not_given_is_not_counted(no_nvidia, root):
    amd_card(root, 1)
    amd_card(root, 2)
    (root / "dev/dri/renderD128").unlink()
    assert [card.bus_id for card in gpus.installed()] == ["0000:02:00.0"]
    (root / "dev/kfd").unlink()
    assert gpus.installed() is None


def test_amd_partition_is_not_charged_with_its_neighbours_memory(no_nvidia, root):
    for node in (1, 2):
        pci = amd_card(root, node, bank_gib=96, bus=5, function=node - 1)
    write(pci / "mem_info_vram_used", 90 * GIB)
    write(root / "sys/class/kfd/kfd/proc/77/vram_5001", 90 * GIB)
    assert [card.free_bytes // GIB for card in gpus.installed()] == [6, 96]


def test_amd_processor_graphics_share_the_hosts_memory(no_nvidia, root):
    amd_card(root, 1, gib=1, bank_gib=4096, target=110501)
    (card,) = gpus.installed()
    assert card.unified and card.free_bytes <= psutil.virtual_memory().total


def test_processor_graphics_do_not_stand_in_for_a_broken_nvidia_driver(machine, root):
    amd_card(root, 1, gib=1, target=100306)
    machine("L4").fail_driver("version mismatch")
    assert gpus.installed() is None


def test_build_gets_only_the_cards_that_it_can_use(machine, root):
    made = machine("T4")
    amd_card(root, 1)
    for platform, vendor in ((None, "nvidia"), ("cuda", "nvidia"), ("rocm", "amd")):
        assert [card.vendor for card in gpus.installed(platform)] == [vendor]
    assert gpus.installed("xpu") is None
    made.fail_driver("version mismatch")
    assert [card.vendor for card in gpus.installed("rocm")] == ["amd"]


def test_cuda_build_is_not_given_the_processors_graphics(no_nvidia, root):
    amd_card(root, 1, gib=1, target=100306)
    assert gpus.installed("cuda") is None


def test_guess_about_amd_cards_is_called_one(no_nvidia, root):
    amd_card(root, 1)
    amd_card(root, 2, gib=64, target=90010)
    assert gpus.uncertain(gpus.installed(), {"HIP_VISIBLE_DEVICES": "1"}) is None
    for name, value in (("HIP_VISIBLE_DEVICES", ""), ("GPU_DEVICE_ORDINAL", "1")):
        assert gpus.uncertain(gpus.installed(), {name: value})
    amd_card(root, 3, gib=1, target=100306)
    assert "integrated graphics" in gpus.uncertain(gpus.installed(), {})
    assert not gpus.uncertain(gpus.installed(), {"ROCR_VISIBLE_DEVICES": "GPU-0100000000000000"})


@pytest.mark.parametrize(
    ("version", "torch", "package", "expected"),
    [
        ("0.11.0", "cuda: Optional[str] = '12.8'\nhip = None", None, "cuda"),
        ("0.11.0", "cuda = None\nhip: Optional[str] = '7.0.51831'", None, "rocm"),
        ("0.11.0", "cuda = None\nxpu: Optional[str] = '20250101'", None, "xpu"),
        ("0.11.0", "__version__ = '2.9.0+cpu'", None, "cpu"),
        ("0.11.0", "cuda = '12.8'", "tpu_inference", "tpu"),
        ("0.11.0+empty", "__version__ = '2.9.0+cpu'", "habana_frameworks", "hpu"),
        ("0.11.0+cpu", "cuda = '12.8'", None, "cpu"),
        ("0.11.1.dev3+g1a2b3c4.rocm700", None, None, "rocm"),
        ("0.11.0", "", None, None),
        (None, None, None, None),
    ],
)
@pytest.mark.parametrize(
    "folder", ["lib/python3.12/site-packages", "local/lib/python3.12/dist-packages"]
)
def test_platform_is_told_from_files(root, folder, version, torch, package, expected):
    if torch is not None:
        write(root / folder / "torch/version.py", torch)
    if package:
        write(root / folder / package / "__init__.py", "")
    assert installation.platform(str(root / "bin/python"), version) == expected


def test_amd_errors_from_before_the_start_warn_until_they_grow(no_nvidia, root, monitor):
    counter = amd_card(root, 1) / "ras/umc_err_count"
    write(counter, "ue: 2\nce: 0")
    watch = monitor(gpus.installed())
    assert levels(watch.poll()) == ["warning"]
    write(counter, "ue: 3\nce: 0")
    assert levels(watch.poll()) == ["fault"]


def test_amd_uncorrected_errors_are_faults_and_corrected_ones_are_not(no_nvidia, root, monitor):
    pci = amd_card(root, 1)
    watch = monitor(gpus.installed())
    assert watch.poll() == []
    write(pci / "ras/xgmi_wafl_err_count", "ue: 1\nce: 0")
    assert levels(watch.poll()) == ["warning"]
    write(pci / "ras/umc_err_count", "ue: 1\nce: 12\nde: 0")
    assert levels(watch.poll()) == ["fault"]
    shutil.rmtree(pci)
    assert "lost" in watch.poll()[0].message
