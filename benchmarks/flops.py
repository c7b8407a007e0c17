"""Counts the matrix products and convolutions that a compiled function has to run."""

import math

import tensorflow as tf


def count(graph: tf.Graph) -> int:
    """Two for each multiply-add. It leaves out conditional branches, such as the actor's step."""
    needed = {op for op in graph.get_operations() if op.type == "ResourceApplyAdam"}
    pending = list(needed)
    while pending:
        inputs = {tensor.op for tensor in pending.pop().inputs} - needed
        needed |= inputs
        pending += inputs
    return 2 * sum(map(_multiply_adds, needed))


def _multiply_adds(op: tf.Operation) -> int:
    if op.type in ("MatMul", "BatchMatMulV2"):
        transposed = op.get_attr("transpose_a" if op.type == "MatMul" else "adj_x")
        return op.outputs[0].shape.num_elements() * op.inputs[0].shape[-2 if transposed else -1]
    if op.type.startswith("Conv2D"):
        kernel = op.outputs[0] if op.type == "Conv2DBackpropFilter" else op.inputs[1]
        result = op.outputs[0] if op.type == "Conv2D" else op.inputs[2]
        return result.shape.num_elements() * math.prod(kernel.shape[:3])
    return 0
