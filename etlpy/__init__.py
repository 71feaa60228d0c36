"""Lazy array expressions, compiled to fused CPU and CUDA kernels that give NumPy's answers."""

from etlpy import ml as ml
from etlpy import threadpools as _threadpools
from etlpy.arrays.assignment import *
from etlpy.arrays.creation import *
from etlpy.arrays.explanation import *
from etlpy.arrays.expression import *
from etlpy.arrays.tensor import *
from etlpy.counters import *
from etlpy.errors import *
from etlpy.evaluator.context import *
from etlpy.evaluator.impl import *
from etlpy.evaluator.recording import *
from etlpy.files import *
from etlpy.fusing import *
from etlpy.matrices import *
from etlpy.ops import *
from etlpy.profiling import *
from etlpy.random import *

__version__ = "0.1.0"

_threadpools.announce_pool()

# Each module's own `__all__` says what it contributes; the submodules are not part of the API.
__all__ = [name for name, value in list(vars().items()) if callable(value)]
