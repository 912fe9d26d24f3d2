"""Writing an ONNX graph, an operator at a time."""

from collections.abc import Mapping
from itertools import count
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

_OPSET, _IR_VERSION = 20, 10

type Value = str
"""The name of a tensor in the graph."""


class Graph:
    """`inputs` gives the shape of each float32 input, with None for a size that varies."""

    def __init__(self, inputs: Mapping[str, tuple[int | None, ...]]) -> None:
        self._inputs = inputs
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._names = map("v{}".format, count())

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> Value:
        """Add an operator with one output. An input is a value, an array, a float or integers."""
        return self.several(1, operator, *inputs, **attributes)[0]

    def several(self, outputs: int, operator: str, *inputs: Any, **attributes: Any) -> list[Value]:
        values = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        names = [next(self._names) for _ in range(outputs)]
        self._nodes.append(helper.make_node(operator, values, names, **attributes))
        return names

    def slice(self, x: Value, start: int, end: int | None = None, step: int = 1, axis: int = 1) -> Value:
        return self("Slice", x, [start], [2**31 if end is None else end], [axis], [step])

    def model(self, output: Value) -> ModelProto:
        def declared(name: str, shape: Any) -> Any:
            return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

        inputs = [declared(*item) for item in self._inputs.items()]
        graph = helper.make_graph(self._nodes, "network", inputs, [declared(output, None)], self._constants)
        opsets = [helper.make_opsetid("", _OPSET), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)

    def _constant(self, value: Any) -> Value:
        array = np.asarray(value)
        array = array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array
        self._constants.append(numpy_helper.from_array(array, name := next(self._names)))
        return name
