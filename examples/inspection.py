"""Look at an expression, its plan and its generated code, without running it."""

import etlpy as etl

x = etl.ones((32, 24), "float32", name="x")
w = etl.ones((24, 16), "float32", name="w")
b = etl.zeros(16, "float32", name="b")
e = etl.relu(etl.bias_add_2d(etl.tanh(x) @ w, b))

print(f"{e} is a {e.kind} of {e.dtype}, with shape {e.shape} and operands {e.operands}")
print(f"\nAs a tree:\n{e.tree()}")
print(f"\nFor Graphviz:\n{e.to_dot()}")

# A product reads its operands from memory, so tanh(x) needs a temporary. The rest fuses.
plan = etl.explain(e)
print(f"The plan:\n{plan}")
assert plan.temporary_bytes == x.size * x.dtype.itemsize

for number, step in enumerate(plan.steps, 1):
    print(f"Step {number} is {len(step.source().splitlines())} lines of LLVM IR.")
