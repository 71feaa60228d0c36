"""etlpy's neural-network layers as each peer spells them, with the options that the cases use.

A peer imports only its own module, so no library is needed but the one being timed.
"""

from typing import Any

NAMES = (
    *("softmax", "log_softmax", "erf", "gelu", "layer_norm", "rms_norm", "batch_norm"),
    *("max_pool_2d", "avg_pool_2d", "embedding_lookup", "embedding_gradients", "attention"),
)
LAYER_NORM_EPSILON = BATCH_NORM_EPSILON = 1e-5
RMS_NORM_EPSILON = 1e-6


def vocabulary(spelling: Any) -> dict[str, Any]:
    """A peer's layers, for `namespace`. The losses and the gradients are reached through `ml`."""
    return {name: getattr(spelling, name) for name in NAMES} | {"ml": spelling}
