"""threadpoolctl sees and limits the pool."""

import subprocess
import sys

import pytest

import etlpy as etl

threadpoolctl = pytest.importorskip("threadpoolctl")


def run(source):
    subprocess.run([sys.executable, "-c", source], check=True)


def plan():
    return etl.explain(etl.parallel(etl.empty(100_000) * 2))


@pytest.mark.parametrize(
    "imports",
    [
        "import threadpoolctl; threadpoolctl.threadpool_info(); import etlpy",
        "import etlpy, sys; assert 'threadpoolctl' not in sys.modules; import threadpoolctl",
        "import etlpy, importlib.util as u; u.find_spec('threadpoolctl'); import threadpoolctl",
    ],
    ids=["before", "after", "after-looking"],
)
def test_either_may_be_imported_first(imports):
    run(f"""{imports}
etlpy.set_num_threads(5)
(pool,) = [each for each in threadpoolctl.threadpool_info() if each["user_api"] == "etlpy"]
assert (pool["num_threads"], pool["version"]) == (5, etlpy.__version__)
""")


def test_a_version_without_controllers_still_imports(tmp_path):
    (tmp_path / "threadpoolctl.py").write_text("__version__ = '3.1.0'")
    imports = f"import sys, etlpy; sys.path.insert(0, {str(tmp_path)!r}); import threadpoolctl"
    run(f"{imports}; assert threadpoolctl.__version__ == '3.1.0'")


@pytest.mark.parametrize("user_api", [None, "etlpy"])
def test_a_limit_reaches_plans_already_made_and_is_undone(user_api, three_threads):
    assert "on 3 threads" in str(plan())
    with threadpoolctl.threadpool_limits(2, user_api):
        assert "on 2 threads" in str(plan())
    assert "on 3 threads" in str(plan())


def test_a_limit_on_blas_leaves_the_pool_and_its_plans_alone(three_threads):
    (step,) = plan().steps
    with threadpoolctl.threadpool_limits(1, "blas"):
        assert etl.get_num_threads() == 3
    assert plan().steps[0] is step


@pytest.mark.parametrize(("limit", "count"), [(0, 1), (1000, 256)])
def test_a_limit_out_of_range_is_clamped(limit, count):
    with threadpoolctl.threadpool_limits(limit, "etlpy"):
        assert etl.get_num_threads() == count
