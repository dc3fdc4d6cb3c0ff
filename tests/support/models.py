"""A small real model, downloaded once and kept between runs."""

from pathlib import Path

import platformdirs
import pytest
from huggingface_hub import hf_hub_download, try_to_load_from_cache

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = (
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "model.safetensors",
)
# Found on import, before any test swaps HOME.
MODEL_CACHE = platformdirs.user_cache_path("cauce") / "test-models"


@pytest.fixture(scope="session")
def smol_model():
    """The model's folder. Its files are fetched by name, as a mirror may not list a commit's."""
    for name in FILES:
        path = try_to_load_from_cache(SMOL, name, cache_dir=MODEL_CACHE)
        if not isinstance(path, str):
            path = hf_hub_download(SMOL, name, cache_dir=MODEL_CACHE, token=False)
    return Path(path).parent
