"""Values from running ETL itself. They are kept beside the repository, and may be absent."""

import json
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest

import etlpy as etl

PATH = Path(__file__).resolve().parents[2] / "shared" / "data" / "etl_cases.jsonl"
if not PATH.exists():
    pytest.skip(f"{PATH} is absent", allow_module_level=True)


def decoded(item):
    if not isinstance(item, dict):
        return tuple(item) if isinstance(item, list) else item
    data = [complex(*each) if isinstance(each, list) else each for each in item["data"]]
    return np.array(data, item["dtype"]).reshape(item["shape"])


def cases():
    for line, text in enumerate(PATH.read_text().splitlines(), 1):
        case = json.loads(text)
        try:
            function = attrgetter(case["call"])(etl)
        except AttributeError:
            continue
        yield pytest.param(function, case, id=f"{case['call']}-{line}")


@pytest.mark.parametrize(("function", "case"), list(cases()))
def test_case(function, case, impl):
    arguments = [
        etl.array(x) if isinstance(x, np.ndarray) else x for x in map(decoded, case["args"])
    ]
    result = function(*arguments, **{name: decoded(x) for name, x in case["kwargs"].items()})
    expected = np.asarray(decoded(case["expect"]))
    actual = np.array([*map(float, result)] if isinstance(result, tuple) else result)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-11)
