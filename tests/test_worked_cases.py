import json
import pkgutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

CASES = json.loads((Path(__file__).parent / "worked_cases.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["function"])
def test_worked_case(case):
    convert = np.array if ".theory." in case["function"] else tf.constant
    arguments = {k: convert(v) if isinstance(v, list) else v for k, v in case["arguments"].items()}
    result = pkgutil.resolve_name(case["function"])(**arguments)
    np.testing.assert_allclose(result, case["expected"], rtol=1e-5, atol=1e-6)
