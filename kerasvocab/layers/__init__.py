"""Keras layers, one a file, and what they need of the models that hold them."""

from kerasvocab.keras_compat import mask_mends, metric_mends, saving_mends, sparse_dense
from kerasvocab.layers import whole_model

for _module in (mask_mends, metric_mends, saving_mends, sparse_dense, whole_model):
    _module.install()
