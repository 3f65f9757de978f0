"""Writes the trained network as an embedder in ONNX, with 8-bit convolutions."""

import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path

import msgspec
import onnx
import torch

from streamid.dsp.lanes import Floats
from streamid.models.embedder import FBANK_KEY, import_onnxruntime
from streamid.training.network import FBANK, Network
from streamid.training.pooling import Pooled

FIRST_QUANTISED = "/network/front/front.2"  # the layer before has two input channels, which is slower in 8 bits


def export(network: Network, clips: Sequence[Floats]) -> bytes:
    """The clips are of one length, and set the pooling and the range of each layer."""
    import_onnxruntime()
    from onnxruntime import quantization

    examples = torch.stack(list(map(torch.from_numpy, clips)))
    inputs = ({"fbank": clip[None]} for clip in clips)

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> dict[str, Floats] | None:
            return next(inputs, None)

    # The warnings say that this exporter is the older one; the newer needs more packages.
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        exported, prepared, quantised = (Path(folder, f"{step}.onnx") for step in range(3))
        torch.onnx.export(
            Pooled(network, examples).eval(),
            (examples[:2],),
            exported,
            input_names=["fbank"],
            output_names=["embedding"],
            dynamic_axes={"fbank": {0: "batch", 1: "frames"}, "embedding": {0: "batch"}},
            opset_version=17,
            dynamo=False,
        )
        quantization.quant_pre_process(exported, prepared, skip_symbolic_shape=True)
        nodes = [node.name for node in onnx.load(prepared).graph.node if node.name.startswith("/network/")]
        first = next(index for index, name in enumerate(nodes) if name.startswith(FIRST_QUANTISED))
        quantization.quantize_static(
            prepared,
            quantised,
            Reader(),
            quant_format=quantization.QuantFormat.QOperator,
            per_channel=True,
            reduce_range=True,  # 7-bit weights, since a CPU without VNNI would saturate its 16-bit sums
            activation_type=quantization.QuantType.QUInt8,
            nodes_to_quantize=nodes[first:],
        )
        model = onnx.load(quantised)
    onnx.helper.set_model_props(model, {FBANK_KEY: msgspec.json.encode(FBANK).decode()})
    return model.SerializeToString()
