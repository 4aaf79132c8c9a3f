"""Function approximators, as pure functions of weights and features over an array namespace."""

from jink.core.registry import Registry
from jink.networks.model import Model

NETWORKS = Registry[type[Model]](
    "network",
    {
        "table": "jink.networks.table:Table",
        "network": "jink.networks.mlp:Mlp",
        "attention": "jink.networks.attention:AttentionNetwork",
    },
)
"""The network classes, by the value of their `kind` field, which a policy file stores."""
