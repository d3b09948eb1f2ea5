"""Recording an ONNX graph, node by node."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common

OPSET = 20
_IR_VERSION = 9


def typed(value: ir.Value, dtype: np.dtype, shape: Sequence[int | str | None]) -> ir.Value:
    """The value, declared as a graph's input or output must be."""
    value.type, value.shape = ir.TensorType(ir.DataType.from_numpy(dtype)), ir.Shape(shape)
    return value


class Tape:
    """The nodes of the graph, or of the branch or loop, that is being recorded."""

    def __init__(self) -> None:
        self._nodes: list[ir.Node] = []
        self._initializers: list[ir.Value] = []

    def constant(self, value: Any) -> ir.Value:
        self._initializers.append(ir.Value(const_value=ir.tensor(np.asarray(value))))
        return self._initializers[-1]

    def node(self, kind: str, *inputs: ir.Value | None, outputs: int = 1, **attributes: Any) -> Sequence[ir.Value]:
        self._nodes.append(ir.node(kind, inputs, attributes, num_outputs=outputs))
        return self._nodes[-1].outputs

    def subgraph(self, inputs: Sequence[ir.Value], record: Callable[[], Sequence[ir.Value]]) -> ir.Graph:
        """What `record` adds, as a graph of its own that may read the values around it."""
        around, self._nodes = self._nodes, []
        outputs = [self.node("Identity", value)[0] for value in record()]
        nodes, self._nodes = self._nodes, around
        return ir.Graph(inputs, outputs, nodes=nodes, name="body")

    def inline(self, graph: ir.Graph, argument: ir.Value) -> ir.Value:
        """Add a copy of a graph with one input and one output."""
        graph = graph.clone()
        graph.inputs[0].replace_all_uses_with(argument)
        result, nodes = graph.outputs.pop(), list(graph)
        self._initializers += [graph.initializers.pop(name) for name in list(graph.initializers)]
        graph.remove(nodes)
        self._nodes += nodes
        return result

    def model(self, argument: ir.Value, result: ir.Value) -> ir.Model:
        """All that was recorded, without the names, shapes and source lines that torch left on its parts."""
        graph = ir.Graph([argument], [result], nodes=self._nodes, opset_imports={"": OPSET}, name="mejaj")
        values = list(self._initializers)
        for node in graph.all_nodes():
            node.name = None
            node.metadata_props.clear()
            values += node.outputs
        for subgraph in graph.subgraphs():
            values.extend(subgraph.inputs)
        for number, value in enumerate(values):
            if value is not result:
                value.name = f"_{number:x}"
                value.metadata_props.clear()
                if value.producer():  # Parts that were exported apart give one name to sizes that differ.
                    value.type = value.shape = None
        for value in self._initializers:
            graph.register_initializer(value)
        model = ir.Model(graph, ir_version=_IR_VERSION, producer_name="mejaj")
        tidy = common.DeduplicateHashedInitializersPass(), common.RemoveUnusedNodesPass()
        return ir.passes.Sequential(*tidy)(model).model
