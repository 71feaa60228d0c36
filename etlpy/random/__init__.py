"""Random numbers that are drawn inside the kernel that reads them."""

from etlpy.random.generators import *
from etlpy.random.keys import *
from etlpy.random.noise import *
from etlpy.random.shuffles import *
