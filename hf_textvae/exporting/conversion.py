"""From a function in torch to an ONNX file, in float32 or int8."""

import logging
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from .graphs import Graph

OPSET = 21


class _Traced(nn.Module):
    """It holds the model, so that the weights are traced as such. Those that go unused are left out."""

    def __init__(self, model: nn.Module, graph: Graph) -> None:
        super().__init__()
        self.model, self.graph = model, graph

    def forward(self, inputs: list[Tensor]) -> tuple[Tensor, ...]:
        return tuple(self.graph.function(dict(zip(self.graph.examples, inputs, strict=True))).values())


@contextmanager
def _silence() -> Iterator[None]:
    """The exporter and the quantiser give advice that is for their own callers. The checks judge their work."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


@torch.no_grad()
def write_graph(model: nn.Module, graph: Graph, file: Path) -> None:
    examples = {name: tensor for name, (tensor, _) in graph.examples.items()}
    shapes = [dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for _, axes in graph.examples.values()]
    outputs = list(graph.function(examples))
    with _silence():
        program = torch.export.export(_Traced(model, graph), (list(examples.values()),), dynamic_shapes=(shapes,))
        converted = torch.onnx.export(
            program, input_names=list(examples), output_names=outputs, opset_version=OPSET, verbose=False
        )
        assert converted is not None
        _drop_notes(converted.model)
        converted.save(file)


def _drop_notes(model: Any) -> None:
    """They hold stack traces, with the paths of this machine."""
    for owner in (model, model.graph, *model.graph.all_nodes()):
        owner.metadata_props.clear()


def quantise(file: Path) -> None:
    """Weight matrices become int8, with a scale for each output. Their inputs are rounded as the graph runs."""
    from onnxruntime.quantization import quantize_dynamic  # an optional extra

    weights = file.with_name(f"{file.name}.data")  # of a graph that is too large for one file
    with tempfile.TemporaryDirectory(dir=file.parent) as scratch, _silence():
        quantize_dynamic(
            file,
            Path(scratch, file.name),
            op_types_to_quantize=["MatMul"],
            per_channel=True,
            reduce_range=True,  # or the sums overflow on processors without VNNI
            use_external_data_format=weights.exists(),
        )
        for written in Path(scratch).iterdir():
            written.replace(file.with_name(written.name))
