"""Matrices that keep a structure, and sparse ones."""

from etlpy.matrices.adapters import *
from etlpy.matrices.sparse import *
