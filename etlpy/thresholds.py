"""The sizes at which etlpy changes strategy that modules share, or that tests shrink."""

# An expression of more operations is computed as it is built, which bounds memory and compile time.
GRAPH_OPERATIONS = 256

# Under `fuse`, NumPy computes any result of fewer elements, and an operand is stored past so many
# operations.
FUSED_ELEMENTS, DEFERRED_OPERATIONS = 4096, 48
# A value is stored once so many others wait too, or so many arrays have been made since.
WAITING_VALUES, AWAITED_ARRAYS = 24, 8
# Python's time for a call on a stand-in, and for a kernel. A function that does not repay them is
# left to NumPy next time.
FUSED_CALL_NANOSECONDS, FUSED_KERNEL_NANOSECONDS = 4500, 15000
# The longest inner axis of a product of floats that `fuse` takes from BLAS.
FUSED_DEPTH = 16
# The fewest elements of a transposed array that it copies for NumPy.
TRANSPOSED_ELEMENTS = 1 << 18
# The fewest elements worth fusing in pandas and xarray, whose labels take longer to handle.
LABELLED_ELEMENTS = 1 << 17
# The most items of one container, and objects in all, among which it looks for arrays.
SEARCHED_ITEMS, REACHED_OBJECTS = 256, 2048

# Entries in each cache of nodes, plans and loaded kernels.
CACHE_ENTRIES = 4096
# The same for those that there are many of, such as one for each operator.
SMALL_CACHE_ENTRIES = 128

# Bytes of compiled kernels kept on disk.
DISK_CACHE_BYTES = 256 << 20

# Bytes of released host memory kept for reuse, which saves the page faults of fresh memory.
HOST_POOL_BYTES = 512 << 20
# The same for the GPU, as a share of its memory.
DEVICE_POOL_SHARE = 0.25

# Distinct regions in a storage's write log before it is folded into the live views.
WRITE_LOG_REGIONS = 256

# A subexpression of this cost is stored if fusing it would recompute this many elements.
STORED_COST = 8
STORED_ELEMENTS = 8192
# So is the operand of a reduction, from this size, if its tensors lie in different orders.
CPU_CROSSWISE_ELEMENTS, GPU_CROSSWISE_ELEMENTS = 1 << 16, 1 << 23
# Any subexpression is stored if it is read at more indices than this, to bound the size of code.
FUSED_READS = 32
# The most boxes that concatenations may cut one pass into.
FUSED_PIECES = 64

# A reduction with fewer results than this is split into chunks of about so many elements.
CPU_ENOUGH_ROWS, CPU_CHUNK_ELEMENTS = 64, 32768
GPU_ENOUGH_ROWS, GPU_CHUNK_ELEMENTS = 256, 32768
# The fewest rows in a chunk of a reduction down columns.
CHUNK_ROWS = 24
# On the GPU, the threads that such chunks should keep busy, and the size that repays a launch.
GPU_THREADS, GPU_SPLIT_ELEMENTS = 1 << 17, 1 << 21

# On the GPU, a running sum along too few rows is taken in blocks, if there are so many of them.
# Their lengths, along and across the order of memory, are powers of 2.
SCAN_BLOCKS, SCAN_BLOCK, COLUMN_SCAN_BLOCK = 8, 4096, 32

# NumPy fills a smaller tensor, which needs no kernel compiled.
NUMPY_FILL_BYTES = 256 << 10
# And it finds the nonzero elements among fewer than these.
NONZERO_ELEMENTS = 8192

# The work that repays one more thread, in nanoseconds.
THREAD_NANOSECONDS = 1500

# The share of the last-level cache from which a result is written past the cache.
STREAMING_CACHE_SHARE = 0.5
# And its shortest rows: their ends go through the cache, and mixing the two kinds of store is slow.
STREAMING_ROW_BYTES = 4096

# Sizes in "caches" are multiples of a core's second-level cache.
# The size of a result from which its transposed operands are prefetched.
PREFETCHED_CACHES = 8

# Multiply-adds in one matrix product from which the libraries beat etlpy's own kernels.
# For BLAS that is without AVX-512, and with it.
BLAS_PRODUCT_SIZES = 400**3, 1500**3
CUBLAS_PRODUCT_SIZE = 33**3
# The same where cuBLAS has tensor cores to use: float16 and float64.
TENSOR_CORE_PRODUCT_SIZE = 20**3
# cuBLAS also wins where the inner axis is this many times as long as a row of the result.
TILE_DEPTH_PER_COLUMN = 16
# At any size, its tiles stay nearly empty if one factor has no longer side, or the inner axis this.
THIN_SIDE, SHALLOW_DEPTH = 16, 8
# A deep product whose result has no longer side is a reduction instead, as is one with a vector.
SUMMED_SIDE = 4

# Without cuBLAS, so is one this deep and with so few results.
SUMMED_DEPTH, SUMMED_PRODUCTS = 128, 1 << 14

# BLAS wins where the inner axis is this long, and the result is no larger.
BLAS_DEPTH = 1 << 15

# The most steps of the inner axis that a product takes before it moves on to other rows.
BLOCK_DEPTH = 1024
# From so many rows, a product packs a right factor whose strips reach over this size.
PACKED_ROWS, PACKED_CACHES = 48, 0.25
# From this size a right factor is prefetched, and up to so many rows read in the order of memory.
STREAMED_CACHES, STREAMED_ROWS = 1, 256

# The elements of the images, or of their patches, that NumPy's convolutions copy at a time.
PATCH_ELEMENTS = 1 << 21

# A kernel's gradient is summed over at most so many parts of the batch, each of at least so many
# products, with at most so many elements between them.
BATCH_PARTS, PART_PRODUCTS, PARTIAL_ELEMENTS = 16, 1 << 18, 1 << 17
# The most that the strides of a backward pass multiply to. Each phase is a call.
WINDOW_PHASES = 1024
# The most features in one head of attention, whose blocks must fit on the stack.
HEAD_FEATURES = 1024

# The longest inner extent that a product kernel is specialised for.
UNROLLED_DEPTH = 16

# cuDNN takes a convolution from so many multiply-adds, with so many pairs of channels in a group.
CUDNN_PRODUCTS, CUDNN_CHANNEL_PAIRS = 1 << 26, 64
# Or one with so many terms in an element, which one thread of etlpy's kernel would add up alone.
CUDNN_LONG_SUM = 2048
# It takes attention from so many queries and scores. It builds a kernel for each shape, and
# decoding has few queries and a new length at every step.
CUDNN_QUERIES, CUDNN_SCORES = 16, 1 << 16
# The most of the GPU's memory that one of its engines may ask for as a workspace.
CUDNN_WORKSPACE_SHARE = 1 / 32
# cuBLAS factorises a batch together, which wins if it has a matrix for every so many rows.
BATCHED_ROWS_PER_MATRIX = 64
