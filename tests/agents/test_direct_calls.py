import numpy as np
import tensorflow as tf

from latentmdp.agents.direct_calls import DirectCalls


def test_each_array_reaches_its_own_place_and_each_kind_of_call_is_traced_once():
    total = tf.Variable(0.0)

    @tf.function
    def function(named, negate, last):
        total.assign_add(1.0)
        value = 100 * named["z"] + 10 * named["a"] + (0 if last is None else last)
        return {"value": -value if negate else value}

    call, one = DirectCalls(function), np.ones(1, np.float32)
    assert call({"z": one, "a": 2 * one}, False, np.float32(3))["value"].numpy() == [123]
    assert call({"a": 5 * one, "z": 4 * one}, False, np.float32(6))["value"].numpy() == [456]
    assert function.experimental_get_tracing_count() == 1
    assert call({"z": one, "a": tf.constant([2.0])}, True, None)["value"].numpy() == [-120]
    longer = {"z": np.float32([1, 2]), "a": one}
    assert call(longer, False, None)["value"].numpy().tolist() == [110, 210]
    assert total.numpy() == 4
