"""What things cost on one GPU, in bytes. The constants are fitted to published start-up logs."""

from .units import GIB, MIB

REFERENCE_TOKENS = 8192
REFERENCE_SEQS = 256
REFERENCE_GRAPH = 512
SHRINK_ON_LOAD = {"fp8": 0.5, "bitsandbytes": 0.26}  # of the layers; the tables stay in 16 bits


class Costs:
    def __init__(self, scenario, settings, rank=0):
        self.scenario, self.model, self.settings = scenario, scenario.model, settings
        self._pays_hidden = scenario.hidden_rank in (None, rank)
        self._layers = -(-self.model.layers // settings.pp)
        self._bulk = (self._layers * self.model.hidden / (36 * 4096)) ** 0.5

    def hidden(self, gib):
        return gib * GIB * self._pays_hidden

    def weights(self):
        settings, model = self.settings, self.model
        tables = min(4 * model.vocab * model.hidden, model.weight_bytes)
        layers = model.weight_bytes - tables
        if not model.quantization:
            layers *= SHRINK_ON_LOAD.get(settings.quantization, 1)
        if model.experts:  # vLLM divides these among its data parallel ranks too
            columns = 3 * model.experts * model.intermediate / model.active_experts
            share = columns / (columns + 2 * (model.heads + model.kv_heads) * model.head_dim)
            layers *= 1 - share + share / getattr(settings, "expert_dp", 1)
        size = (tables + layers) / (settings.tp * settings.pp) + 0.02 * GIB
        size += self.hidden(self.scenario.hidden_weights_gib)
        return max(size - settings.offload_gib * GIB, size / 20)

    def weight_piece(self):
        return 4 * self.model.hidden * self.model.intermediate / self.settings.tp

    def token(self):
        """In the layers with full attention."""
        return self.full_layers() * self.layer_token()

    def full_layers(self):
        return self._layers // self.model.period

    def other_layers(self):
        return self._layers - self.full_layers()

    def layer_token(self):
        model = self.model
        width = 1 if self.settings.kv_dtype.startswith("fp8") else 2
        if model.kv_lora_rank:
            return (model.kv_lora_rank + model.head_dim) * width
        return 2 * max(1, model.kv_heads // self.settings.tp) * model.head_dim * width

    def layer_state(self):
        """A gated delta net has a float32 matrix for each head, and a convolution of four."""
        heads = self.model.state_heads
        return (heads * 128 * 128 * 4 + (heads + 32) * 128 * 3 * 2) // self.settings.tp

    def activation(self, tokens):
        derived = 2 * (3 * self.model.intermediate / self.settings.tp + 4 * self.model.hidden)
        derived += 2 * self.model.active_experts * self.model.hidden
        return tokens * _per_unit(self.scenario.activation_gib, REFERENCE_TOKENS, derived)

    def sampler(self, bytes_per_logit):
        derived = self.model.vocab * bytes_per_logit
        return self.settings.seqs * _per_unit(self.scenario.sampler_gib, REFERENCE_SEQS, derived)

    def compilation(self):
        """What recent vLLM's profile adds when it compiles. A log of two ranks shows none."""
        is_derived = self.scenario.activation_gib is None and self.settings.tp == 1
        return self.model.hidden * 138_300 * is_derived

    def graph_estimate(self):
        full = _per_unit(self.scenario.graph_gib, 1, 0.5 * GIB * self._bulk)
        return full * self._graph_share()

    def graphs(self):
        hidden = self.hidden(self.scenario.hidden_graph_gib)
        return self.graph_estimate() + hidden * self._graph_share()

    def graph_piece(self):
        return self.scenario.graph_piece_mib * MIB

    def prefill_graphs(self, tokens):
        derived = 0.6 * GIB * self._bulk / REFERENCE_TOKENS
        return tokens * _per_unit(self.scenario.prefill_graph_gib, REFERENCE_TOKENS, derived)

    def request(self, prompt_tokens):
        """The real peak of a prefill, as opposed to the profiled one."""
        batch = self.settings.batch_tokens
        tokens = min(prompt_tokens, batch) if batch > 0 else prompt_tokens
        hidden = self.hidden(self.scenario.hidden_prefill_gib) * tokens / REFERENCE_TOKENS
        hidden += self.hidden(self.scenario.hidden_context_gib) * prompt_tokens / self.model.context
        return self.activation(tokens) + hidden + self.hidden(self.scenario.hidden_request_gib)

    def _graph_share(self):
        size = self.settings.graph_size
        return 0.2 + 0.8 * size / REFERENCE_GRAPH if size else 0


def _per_unit(given_gib, units, derived):
    return derived if given_gib is None else given_gib * GIB / units
