"""ETL's `ml::` names: the layers of a neural network, forwards and backwards."""

from etlpy.ml.activations import *
from etlpy.ml.layers import *
from etlpy.ml.losses import *
