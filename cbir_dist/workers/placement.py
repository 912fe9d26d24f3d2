"""Spreading numbered actors over a Ray cluster."""

from typing import Any


def nth_node(ray: Any, number: int) -> dict[str, Any]:
    """Options of an actor that take the nodes with CPUs in turn, and another if that one is lost.

    Ray's own SPREAD starts anew in each process, so actors that several processes start may share one node.
    """
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    alive = [node for node in ray.nodes() if node["Alive"]]
    ids = sorted(node["NodeID"] for node in [n for n in alive if n["Resources"].get("CPU")] or alive)
    place = NodeAffinitySchedulingStrategy(ids[number % len(ids)], soft=True)
    # Ray gives an actor that asks for no resource a random node, whatever a soft strategy says.
    return {"scheduling_strategy": place, "memory": 1}
