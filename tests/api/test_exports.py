import contextlib

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import latentmdp
from tests.helpers import STORED


@pytest.mark.parametrize("name", ["c51", "donut"])
def test_an_export_serves_without_xla_from_a_path_with_brackets(tmp_path, caplog, name):
    run, folder = latentmdp.load(STORED / name), tmp_path / "[old] models" / "seed[0]"
    shape = (3, run.spec.frame_stack, *run.spec.frame_shape)
    pixels = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    state = pixels, np.zeros((3, 0), np.float32)
    expected = {"latent": run.encode(state)} | ({"action": run.act(state)} if name == "c51" else {})
    run.export(folder)
    assert b"_XlaMustCompile" not in (folder / "saved_model.pb").read_bytes()

    assert "from inside that folder" in caplog.text
    with contextlib.chdir(folder):
        assert "serving_default" in tf.saved_model.load(".").signatures
    (tmp_path / "link").symlink_to(folder)
    signatures = tf.saved_model.load(str(tmp_path / "link")).signatures
    assert set(signatures) - {"act"} == {"serving_default", "encode", "predict"}

    inputs = {"pixels": tf.constant(state[0]), "context": tf.constant(state[1])}
    served = signatures["serving_default"](**inputs)
    assert served.keys() == expected.keys()
    for key, value in expected.items():
        assert_allclose(served[key], value, atol=1e-6)
    assert_allclose(signatures["encode"](**inputs)["output_0"], expected["latent"], atol=1e-6)
