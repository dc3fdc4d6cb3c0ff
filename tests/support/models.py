"""A small real model, downloaded once and kept between runs."""

import platformdirs
import pytest

from cauce.providers.local.weights import find_weights

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Found on import, before any test swaps HOME.
MODEL_CACHE = platformdirs.user_cache_path("cauce") / "test-models"


@pytest.fixture(scope="session")
def smol_model():
    """The model's folder."""
    return find_weights(SMOL, MODEL_CACHE)
