import numpy as np
import pytest

from jink.networks.attention import AttentionNetwork
from jink.networks.direction_grid import DIRECTION_COUNT
from jink.networks.gru import Gru
from jink.networks.mlp import Mlp
from jink.networks.scan_encoder import ScanEncoder


def compute_critic_inputs(model, features):
    head_inputs = -np.arange(model.embedding_size + model.state_size)[None]
    inputs = np.hstack(model.select_critic_inputs(np, np.array([features]), head_inputs))
    assert inputs.shape == (1, model.critic_input_size)
    return inputs[0].tolist()


@pytest.mark.parametrize(
    ("fields", "features", "expected"),
    [
        ({"inputs": 2}, [5, 7], [5, 7]),
        ({"inputs": 3, "levels": (3,)}, [1], [0, 1, 0]),
        ({"inputs": 2, "gru": Gru(size=2)}, [5, 7], [5, 7, -2, -3]),
        ({"inputs": 50, "encoder": ScanEncoder.from_scan(24, 2)}, range(50), [*range(0, 48, 2), 48, 49]),
    ],
)
def test_critic_receives_first_scan_channel_other_features_and_state(fields, features, expected):
    assert compute_critic_inputs(Mlp(outputs=1, meaning="action", **fields), features) == expected


def test_critic_of_attention_network_receives_the_embedding():
    model = AttentionNetwork(inputs=DIRECTION_COUNT + 2, channels=1, outputs=3, meaning="action")
    assert compute_critic_inputs(model, range(model.inputs)) == list(range(0, -model.embedding_size, -1))
