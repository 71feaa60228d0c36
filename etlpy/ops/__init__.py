"""The vocabulary. Each operation is declared once, and the rest derives from that."""

from etlpy.ops import overrides as overrides
from etlpy.ops import writing as writing
from etlpy.ops.activations import *
from etlpy.ops.algebra import *
from etlpy.ops.arithmetic import *
from etlpy.ops.attention import *
from etlpy.ops.bias import *
from etlpy.ops.bits import *
from etlpy.ops.channels import *
from etlpy.ops.comparison import *
from etlpy.ops.complexes import *
from etlpy.ops.convolution import *
from etlpy.ops.division import *
from etlpy.ops.einstein import *
from etlpy.ops.embeddings import *
from etlpy.ops.exponentials import *
from etlpy.ops.floating import *
from etlpy.ops.fourier import *
from etlpy.ops.hints import *
from etlpy.ops.in_place import *
from etlpy.ops.indexing import *
from etlpy.ops.joining import *
from etlpy.ops.normalisation import *
from etlpy.ops.optimizer import *
from etlpy.ops.pooling import *
from etlpy.ops.powers import *
from etlpy.ops.predicates import *
from etlpy.ops.products import *
from etlpy.ops.rearrangements import *
from etlpy.ops.reductions import *
from etlpy.ops.rounding import *
from etlpy.ops.scans import *
from etlpy.ops.special_matrices import *
from etlpy.ops.statistics import *
from etlpy.ops.summaries import *
from etlpy.ops.text import *
from etlpy.ops.trigonometry import *
from etlpy.ops.views import *
