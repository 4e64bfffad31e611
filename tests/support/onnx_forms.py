"""Small ONNX files made by hand, and the forms that tools give a file."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from vitbench.host import extras

ort, quantization = extras.load("onnxruntime"), extras.load("onnxruntime.quantization")


def stored(name, value):
    """A shape stands for random floats."""
    if isinstance(value, TensorProto):
        return value
    if not isinstance(value, np.ndarray):
        value = np.random.default_rng(len(name)).normal(size=value).astype("f")
    return numpy_helper.from_array(value, name)


def body(nodes, inputs=(), outputs=("y",), kind=TensorProto.FLOAT, **weights):
    results = [helper.make_tensor_value_info(name, kind, None) for name in outputs]
    tensors = [stored(*each) for each in weights.items()]
    return helper.make_graph(nodes, "graph", list(inputs), results, tensors)


def saved(folder, nodes, shape, kind=TensorProto.FLOAT, opset=23, change=None, **weights):
    graph = body(nodes, [helper.make_tensor_value_info("x", kind, shape)], kind=kind, **weights)
    domains = {"": opset, "mine": 1, "com.microsoft": 1}
    opsets = [helper.make_opsetid(*each) for each in domains.items()]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    if change:
        change(model)
    onnx.save(model, folder / "net.onnx")
    return str(folder / "net.onnx")


def node(kind, inputs="x w", output="y", **attributes):
    return helper.make_node(kind, inputs.split(), output.split(), **attributes)


def edited(change):
    """A form that changes the graph in place."""

    def form(source, target):
        change(model := onnx.load(source))
        onnx.save(model, target)

    return form


def as_constants(model):
    tensors = list(model.graph.initializer)
    nodes = [helper.make_node("Constant", [], [t.name], value=t) for t in tensors]
    nodes += model.graph.node
    del model.graph.initializer[:], model.graph.node[:]
    model.graph.node.extend(nodes)


def as_a_function(model):
    as_constants(model)
    graph, domain = model.graph, f"local{len(model.functions)}"
    ends = [[value.name for value in each] for each in (graph.input, graph.output)]
    model.functions.append(
        helper.make_function(domain, "Whole", *ends, graph.node, model.opset_import)
    )
    del graph.node[:], graph.value_info[:]
    graph.node.append(helper.make_node("Whole", *ends, domain=domain))
    model.opset_import.append(helper.make_opsetid(domain, 1))


def as_sparse(model):
    for tensor in list(model.graph.initializer):
        if tensor.data_type == TensorProto.FLOAT and len(tensor.dims) > 1:
            values = numpy_helper.to_array(tensor).ravel()
            kept = np.flatnonzero(values > 0)
            parts = stored(tensor.name, values[kept]), stored(f"{tensor.name} at", kept)
            model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, tensor.dims))
            model.graph.initializer.remove(tensor)
    del model.graph.value_info[:]


def with_external_data(source, target):
    settings = {"location": f"{target.name}.data", "size_threshold": 256, "convert_attribute": True}
    onnx.save(onnx.load(source), target, save_as_external_data=True, **settings)


def in_half(source, target):
    from onnxruntime.transformers.float16 import convert_float_to_float16

    onnx.save(convert_float_to_float16(onnx.load(source), keep_io_types=True), target)


def optimised(source, target):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath, options.log_severity_level = str(target), 4
    ort.InferenceSession(onnx.load(source).SerializeToString(), options)


def _without_shapes(source):
    model = onnx.load(source)
    del model.graph.value_info[:]
    return model


def dynamic_int8(source, target):
    quantization.quantize_dynamic(_without_shapes(source), target, per_channel=True)


def static_int8(layout):
    def form(source, target):
        model = _without_shapes(source)
        (value,) = model.graph.input
        shape = [dim.dim_value or 1 for dim in value.type.tensor_type.shape.dim]
        batches = iter([{value.name: np.random.default_rng(0).normal(size=shape).astype("f")}])

        class Reader:
            def get_next(self):
                return next(batches, None)

        kind = quantization.QuantFormat[layout]
        quantization.quantize_static(model, target, Reader(), kind, per_channel=True)

    return form


def in_four_bits(layout):
    def form(source, target):
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

        kind = quantization.QuantFormat[layout]
        tool = MatMulNBitsQuantizer(_without_shapes(source), block_size=16, quant_format=kind)
        tool.process()
        onnx.save(tool.model.model, target)

    return form


#: Each changes how a file stores its weights, and not what they are.
LAYOUTS = {
    "constants": edited(as_constants),
    "function": edited(as_a_function),
    "sparse": edited(as_sparse),
    "external data": with_external_data,
}
#: Each with the precision that it gives.
NARROWINGS = {
    "fp16": (in_half, "fp16"),
    "dynamic int8": (dynamic_int8, "int8"),
    "static int8": (static_int8("QDQ"), "int8"),
    "int8 operators": (static_int8("QOperator"), "int8"),
    "four bits": (in_four_bits("QOperator"), "int4"),
    "int4 tensors": (in_four_bits("QDQ"), "int4"),
}
