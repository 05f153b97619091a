"""A service tells models apart by an output, also where it cannot see their weights."""

import numpy as np
import pytest
from own_maps import MESH

import tangentscope as ts
from tangentscope.models.external.model import ExternalModel


@pytest.mark.parametrize(
    ("function", "declared"),
    [
        (lambda u: u * np.random.get_state()[1][0].item(), {"space": MESH}),
        (lambda u: u.sum() * np.random.get_state()[1][0].item(), {"n": (8, 8), "horizon": 0}),
        (lambda u: u.log() * np.random.get_state()[1][0].item() + u.log().sum(), {"n": 8}),
        (
            lambda *, a, nu: a[:5] * nu * np.random.get_state()[1][0].item(),
            {"space": {"a": MESH, "nu": ts.Numbers()}},
        ),
    ],
    ids=["mesh", "one number", "positive", "named"],
)
def test_workers_share_a_hash_just_when_the_hidden_weights_agree(function, declared):
    def hashed(weights, worker):
        np.random.seed(weights)  # a place that no inspection reaches
        model = ExternalModel(ts.FixedOperator(function, **declared))
        model.fingerprint(worker)
        return model.metadata.sha256

    assert hashed(1, "one") == hashed(1, "another") != hashed(2, "one")
