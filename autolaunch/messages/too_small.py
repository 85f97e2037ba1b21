"""Says why a card cannot hold a load: what is needed, what there is, and how many requests fit."""

import math

from autolaunch.core.units import size
from autolaunch.messages import precision
from autolaunch.planning import concurrency
from autolaunch.planning.capacity import Replica
from autolaunch.planning.layouts import Layout
from autolaunch.planning.sizing import Offer


def reason(offer: Offer, nearest: tuple[Layout, Replica] | None, users: int, tokens: int) -> str:
    room = nearest and nearest[1].room
    if not (nearest and room):
        return f"the command's parallel sizes need more than {min(offer.most, offer.per_server)}"
    layout, replica = nearest
    memory, spreads = replica.memory, replica.memory.workload.ranks.spreads
    total = size(offer.gpu.total_bytes * (layout.gpus if spreads else 1))
    each = " on each" * (layout.gpus > 1 and not spreads)
    on = f"on {layout.gpus} GPUs" if layout.gpus > 1 else "on 1 GPU"
    on += f" with {precision.of_weights(memory)} weights and {precision.of_cache(memory)} KV cache"
    if room.cache_bytes <= 0:
        weights = size(room.weights_bytes)
        return f"{on}, the weights take {weights} of {total}{each}, which leaves no KV cache"
    held = replica.most()
    while held and (fewer := replica.share_up_to(held)) < held:
        held = fewer
    context = max(memory.settings({}).context or 0, tokens)
    there = f"there is {size(room.cache_bytes)}{each}"
    if not held:
        length = context if memory.refuses_long_context and not spreads else tokens
        needed = size(memory.request_bytes(memory.settings({}), length) or 0)
        near = ", which is too near to be sure" * (length == tokens and bool(replica.most()))
        return f"{on}, one request of {length:,} tokens needs {needed}, and {there}{near}"
    copies = int(min(offer.most // layout.gpus, users)) if offer.most < math.inf else 1
    replicas = copies * concurrency.replicas(memory.workload)
    in_all = f", or {held * replicas:,} users over {replicas:,} replicas" * (replicas > 1)
    if held == replica.slots:
        return f"{on}, {memory.workload.label('seqs')} lets {held:,} requests run at once{in_all}"
    share = math.ceil(users / replicas)
    load = ("a replica's " if replicas > 1 else "") + f"{share:,} requests of {tokens:,} tokens"
    return (
        f"{on}, {load} need {size(share * room.request_bytes)} of KV cache; {there}, "
        f"which is safely enough for {held:,}{in_all}"
    )
