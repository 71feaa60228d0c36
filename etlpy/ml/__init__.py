"""ETL's `ml::` names: the layers of a neural network, forwards and backwards."""

from etlpy.ml.activations import *
