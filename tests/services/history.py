"""Checking a history of operations on items: could one register for each key have given these answers?

An operation is a dict with `start` and `end`, and lists of `writes` and `reads`. Its `end` is None if it
failed or its process died: it may then take effect at any later time, or never. A write is (register, value),
and each value but None is written once. A read is (register, value, whether the register held it).
"""

import math
from collections import defaultdict


def violations(history):
    """A line for each read that no order of the writes explains."""
    writes = defaultdict(lambda: [{"value": None, "start": -math.inf, "end": -math.inf}])
    for operation in history:
        for register, value in operation["writes"]:
            end = math.inf if operation["end"] is None else operation["end"]
            writes[register].append({"value": value, "start": operation["start"], "end": end})
    reads = [(operation, *read) for operation in history for read in operation["reads"]]
    # A write has surely happened once it is acknowledged, or once someone has seen it.
    seen = defaultdict(lambda: math.inf)
    for operation, register, value, held in reads:
        if held and value is not None:
            seen[register, value] = min(seen[register, value], operation["end"])
    found = []
    for operation, register, value, held in reads:
        done = (w for w in writes[register] if min(w["end"], seen[register, w["value"]]) < operation["start"])
        latest = max(write["start"] for write in done)
        possible = [
            w["value"] for w in writes[register] if w["start"] < operation["end"] and w["end"] >= latest
        ]
        if not any((other == value) == held for other in possible):
            said = "held" if held else "lacked"
            found.append(
                f"{operation['name']} said that {register} {said} {value}: it held one of {possible}"
            )
    return found
