"""`fuse`, which runs unmodified NumPy code on stand-ins for its arrays."""

from etlpy.fusing.decorator import *
