"""Which GPUs and parallel sizes are chosen, on a stub NVML and on a fake amdgpu driver."""

import json
import os
import random
from dataclasses import replace

import pytest

import gguf_files
import sim
from autolaunch.core.causes import Exit
from autolaunch.core.failure import Failure
from autolaunch.core.measurements import Measurements
from autolaunch.core.units import GIB
from autolaunch.host import amd, gpus
from autolaunch.planning.evidence import Attempt
from autolaunch.state import schema
from autolaunch.supervisor import cautions
from autolaunch.supervisor.chooser import Chooser
from autolaunch.supervisor.remembering import Remembered
from host.test_gpus import amd_card, write
from knowing import known_of
from sim.nvml import use_in_process


class Placed:
    def __init__(self, command, env=(), **options):
        self.known = known_of(command, {"PATH": "", **dict(env)}, choose_gpus=True, **options)
        self.warnings = []
        remembered = Remembered(self.known, self.warnings.append, read_only=True)
        self.chooser = Chooser(self.known, remembered, self.warnings.append)
        self.refusal = self.chooser.place_first(may_claim=False)

    @property
    def cards(self):
        return [card.index for card in self.known.inputs.placement.cards]

    @property
    def sizes(self):
        return self.known.workload.flags.tp, self.known.workload.flags.pp

    @property
    def env(self):
        return {k: v for k, v in self.known.workload.command.env.items() if k != "PATH"}

    def attempt(self, **facts):
        inputs = self.known.inputs
        return Attempt({}, device=inputs.placement.device, repairs=inputs.repairs, **facts)


@pytest.fixture
def machine(rig, monkeypatch, tmp_path):
    monkeypatch.setattr(amd, "ROOT", tmp_path / "root")

    def build(cards, model="Qwen3-8B", **config):
        made = rig(gpus=cards, model=model)
        use_in_process(made, monkeypatch)
        path = made.model / "config.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | config))
        made.place = lambda *flags, **rest: Placed(
            made.command(*flags), engine_version=made.version, **rest
        )
        return made

    return build


@pytest.mark.parametrize(
    ("flags", "options", "sizes"),
    [
        ([], {}, (1, 3)),
        (["--max-model-len", 8192], {}, (2, 1)),
        ([], {"min_context": 8192}, (2, 1)),
        (["--max-model-len", 8192], {"min_concurrency": 48}, (4, 1)),
        ([], {"pin": ["pipeline-parallel-size"]}, (4, 1)),
        (["-tp", 2], {}, (2, 1)),
        (["-tp", 8], {}, (8, 1)),
        (["-pp", 4], {}, (1, 4)),
        (["-tp", 1, "--max-model-len", 4096], {}, (1, 2)),
    ],
)
def test_fewest_cards_hold_the_load_and_the_users_sizes_stand(machine, flags, options, sizes):
    placed = machine(["H100"] * 8, "70B").place(*flags, **options)
    assert (placed.sizes, len(placed.cards)) == (sizes, sizes[0] * sizes[1])


def test_each_replica_gets_its_cards(machine):
    placed = machine(["L40S"] * 5, "32B").place("-dp", 2)
    assert (placed.sizes, placed.cards) == ((2, 1), [0, 1, 2, 3])


@pytest.mark.parametrize(
    ("config", "sizes"),
    [
        ({}, (2, 1)),
        ({"num_attention_heads": 63, "num_key_value_heads": 7}, (1, 2)),
        ({"num_attention_heads": 40, "num_key_value_heads": 5}, (1, 2)),
        ({"quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}}, (2, 1)),
        ({"quantization_config": {"quant_method": "gptq", "group_size": 1024}}, (1, 2)),
        (
            {"quantization_config": {"config_groups": {"g": {"weights": {"group_size": 1024}}}}},
            (1, 2),
        ),
        ({"quantization_config": {"group_size": -1, "config_groups": [3]}}, (2, 1)),
    ],
)
def test_pipeline_is_formed_where_heads_or_blocks_do_not_divide(machine, config, sizes):
    assert machine(["L40S"] * 2, "32B", **config).place("--max-model-len", 4096).sizes == sizes


def test_cards_on_one_link_come_before_those_across_sockets(machine):
    made = machine(["L40S"] * 6, "32B")
    (made.state / "links").write_text("0 1 0\n2 3 10\n4 5 0\n")
    made.hold(0, 30)
    assert made.place().cards == [4, 5]
    made.hold(5, 30)
    assert made.place().cards == [2, 3]


def test_cards_are_alike_where_that_can_be_had_and_their_order_is_made_certain(machine):
    made = machine(["L4", "A100-80", "H100", "A100-80"], "70B")
    placed = made.place("--max-model-len", 4096)
    assert placed.env == {"CUDA_VISIBLE_DEVICES": "1,3", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    assert placed.known.inputs.memory.understood
    made.hold(3, 30)
    assert made.place("--max-model-len", 4096).cards == [1, 2]


def test_faulty_card_is_never_taken_and_one_with_a_warning_comes_last(machine):
    made = machine(["H100"] * 3)
    made.remap_failed(0)
    made.remap_pending(1)
    assert made.place().cards == [2]
    made.hold(2, 30)
    assert made.place().cards == [1]
    made.remap_failed(1)
    assert made.place().refusal.exit_code == Exit.TRY_AGAIN
    made.remap_failed(2)
    assert made.place().refusal.exit_code == Exit.HARDWARE
    assert made.place(ignore=["health"]).cards == [0]


def test_only_visible_cards_are_taken(machine):
    made, rng = machine(["H100"] * 6), random.Random(0)
    for _ in range(12):
        visible = rng.sample(range(6), 3)
        names = [made.uuids[at] for at in visible] if rng.random() < 0.5 else map(str, visible)
        made.release()
        made.hold(visible[0], 30)
        placed = made.place(env={"CUDA_VISIBLE_DEVICES": ",".join(names)})
        assert placed.cards == [visible[1]] == [int(placed.env["CUDA_VISIBLE_DEVICES"])]


def test_busy_card_is_shared_only_under_a_memory_limit(machine):
    made = machine(["H100"] * 2)
    made.hold(0, 40)
    made.hold(1, 20)
    assert "hold 20.0 GiB of GPU 1" in made.place().refusal.reason
    assert made.place(memory=30 * GIB).cards == [1]


def test_mig_slice_that_holds_the_model_is_named_by_its_uuid(machine):
    made = machine([replace(sim.CARDS["H100"], mig_gib=(9.5, 39.5, 19.5))])
    assert made.place().env == {"CUDA_VISIBLE_DEVICES": made.uuids[2]}


@pytest.mark.parametrize(
    ("flags", "options", "why"),
    [
        (["--device-ids", "1"], {}, "--device-ids"),
        (["--nnodes", 2, "-tp", 2], {}, "other machines"),
        (["--distributed-executor-backend", "ray"], {}, "other machines"),
        ([], {"pin": ["CUDA_VISIBLE_DEVICES"]}, "pinned"),
    ],
)
def test_command_that_places_itself_is_left_alone(machine, flags, options, why):
    placed = machine(["H100"] * 2).place(*flags, **options)
    assert why in placed.warnings[0] and (placed.refusal, placed.env) == (None, {})


def test_model_that_cannot_be_sized_starts_on_one_card_and_doubles(machine):
    machine(["L4"] * 8)
    placed, counts = Placed(["vllm", "serve", "some/model"], engine_version="0.32.0"), []
    evidence = []
    for _ in range(4):
        counts.append(len(placed.cards))
        failed = placed.attempt(failure=Failure("oom_weights", phase="weights"))
        evidence = placed.chooser.place_next([*evidence, failed], False)
    assert counts == [1, 2, 4, 8]


def test_failure_of_the_environment_keeps_the_cards(machine):
    placed = machine(["L4"] * 4).place()
    before = placed.cards
    placed.chooser.place_next([placed.attempt(failure=Failure("model_load"))], False)
    assert placed.cards == before


def test_server_is_stopped_for_more_cards_only_if_it_falls_well_short(machine):
    placed = machine(["L40S"] * 2).place()
    for context, expected in ((40960, False), (40000, False), (20000, True)):
        served = placed.attempt(verified=True, context=context)
        assert placed.chooser.can_improve([served]) == expected


@pytest.mark.parametrize("seed", range(int(os.environ.get("FUZZ_CASES", 12))))
def test_no_run_of_failures_leads_to_a_card_that_is_busy_faulty_or_left_idle(machine, seed):
    rng = random.Random(seed)
    kinds = rng.sample(["T4", "L4", "L40S", "H100", "H200"], 2)
    made = machine(rng.choices(kinds, k=rng.randint(2, 8)), rng.choice(["Qwen3-8B", "32B", "70B"]))
    barred = {at for at in range(len(made.uuids)) if rng.random() < 0.25}
    for at in barred:
        made.hold(at, 5) if rng.random() < 0.5 else made.needs(at, "reset")
    placed, evidence = made.place(*rng.choice([[], ["-tp", 2], ["--max-model-len", 4096]])), []
    for _ in range(6 if placed.known.inputs.repairs.choice else 0):
        assert not barred & {*placed.cards}
        assert len({*placed.cards}) == placed.known.workload.ranks.gpus
        cause = rng.choice(["oom_weights", "no_kv_memory", "oom_graph", "nccl", "hardware"])
        barred |= {*placed.cards} if cause == "hardware" else set()
        failed = placed.attempt(failure=Failure(cause))
        if (evidence := placed.chooser.place_next([*evidence, failed], False)) is None:
            break
        assert all(one.repairs.choice == placed.known.inputs.repairs.choice for one in evidence)


def test_placement_is_stored_without_its_variables(machine):
    attempt = machine(["L40S"] * 2, "32B").place().attempt(verified=True)
    stored = json.loads(json.dumps(schema.to_json(schema.Record((), {}, [attempt]))))
    (loaded,) = schema.from_json(stored).attempts
    assert loaded.repairs.choice.is_same(attempt.repairs.choice)
    assert "VISIBLE" not in str(stored)


def test_llamacpp_gets_cards_until_every_layer_and_the_context_fit(machine, tmp_path):
    made = machine(["L4"] * 4)
    made.hold(0, 10)
    small, large = (gguf_files.large(tmp_path / f"{gib}.gguf", gib) for gib in (8, 30))
    assert Placed(["llama-server", "-m", str(small)]).env == {"CUDA_VISIBLE_DEVICES": "1"}
    placed = Placed(["llama-server", "-m", str(large)])
    assert placed.env == {"CUDA_VISIBLE_DEVICES": "1,2"}
    assert placed.known.workload.command.argv == ("llama-server", "-m", str(large))
    log = Measurements(gpu_layers=30, all_layers=37, fitted_context=4096)
    assert placed.chooser.can_improve([placed.attempt(measured=log, verified=True, context=4096)])
    assert Placed(["llama-server", "-m", str(large), "-sm", "none"]).cards == [1]


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({}, {"HIP_VISIBLE_DEVICES": "2,3"}),
        ({"ROCR_VISIBLE_DEVICES": "1,2,3"}, {"HIP_VISIBLE_DEVICES": "1,2"}),
        (
            {"CUDA_VISIBLE_DEVICES": "0,1,2,3"},
            {"HIP_VISIBLE_DEVICES": "2,3", "CUDA_VISIBLE_DEVICES": "2,3"},
        ),
    ],
)
def test_amd_cards_on_one_xgmi_link_are_selected_for_hip(machine, env, expected):
    made = machine([], "70B")
    for node in (1, 2, 3, 4):
        write(amd_card(amd.ROOT, node, gib=128, target=90010) / "numa_node", 0)
    write(amd.ROOT / "sys/bus/pci/devices/0000:01:00.0/mem_info_vram_used", 60 * GIB)
    nodes = amd.ROOT / "sys/class/kfd/kfd/topology/nodes"
    for one, other in ((1, 2), (2, 1), (3, 4), (4, 3)):
        write(nodes / f"{one}/io_links/1/properties", f"type 11\nnode_from {one}\nnode_to {other}")
    placed = made.place(env=env)
    assert (placed.env, placed.cards, placed.sizes) == (env | expected, [2, 3], (2, 1))


def test_amd_processor_graphics_are_passed_over(machine):
    made = machine([])
    amd_card(amd.ROOT, 1, gib=1, bank_gib=64, target=100306)
    amd_card(amd.ROOT, 2)
    placed = made.place()
    assert placed.cards == [1] and not gpus.uncertain(gpus.installed(), placed.env)


def test_advice_looks_beyond_the_visible_cards_except_in_a_batch_job(machine):
    made = machine(["H100"] * 2)
    made.hold(0, 75)
    for more, expected in (({}, True), ({"SLURM_JOB_ID": "7"}, False)):
        env = {"PATH": "", "CUDA_VISIBLE_DEVICES": "0", **more}
        known = known_of(made.command(), env, engine_version=made.version)
        advice = cautions.idle_gpus(known, [], Failure("free_memory_short"))
        assert ("run: CUDA_VISIBLE_DEVICES=1 vllm" in str(advice)) == expected


def test_advice_does_not_name_a_card_like_the_one_that_failed(machine):
    made = machine(["H100"] * 3)
    known = known_of(made.command(), {"PATH": ""}, engine_version=made.version)
    failure = Failure("oom_weights", phase="weights")
    failed = Attempt({}, device=known.inputs.placement.device, failure=failure)
    assert "--tensor-parallel-size 2" in cautions.idle_gpus(known, [failed], failure)[0]
    assert cautions.idle_gpus(known, [], Failure("model_load")) == []
