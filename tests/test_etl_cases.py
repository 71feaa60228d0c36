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


CASES = [json.loads(line) for line in PATH.read_text().splitlines()]
IDS = [f"{case['call']}-{line}" for line, case in enumerate(CASES, 1)]


def check(case, order):
    function = attrgetter(case["call"])(etl)
    arguments = [
        etl.array(x.copy(order)) if isinstance(x, np.ndarray) else x
        for x in map(decoded, case["args"])
    ]
    result = function(*arguments, **{name: decoded(x) for name, x in case["kwargs"].items()})
    expected = np.asarray(decoded(case["expect"]))
    actual = np.array([*map(float, result)] if isinstance(result, tuple) else result)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("case", CASES, ids=IDS)
def test_case(case, impl):
    check(case, "C")


@pytest.mark.parametrize("case", CASES, ids=IDS)
def test_case_on_column_major_tensors(case):
    check(case, "F")
