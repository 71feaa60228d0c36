"""Tensors in files: NumPy's formats, and the bytes of ETL's serializer."""

from etlpy.files.npy import *
from etlpy.files.serializer import *
