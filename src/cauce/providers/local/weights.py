"""From a hub id or a folder to a folder that holds a whole model."""

import json
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from cauce.core.errors import StartError

_SMALL_FILES = ["config.json", "tokenizer.json", "tokenizer_config.json"]
_INDEX = "model.safetensors.index.json"
_WANTED = [*_SMALL_FILES, _INDEX, "model*.safetensors", "generation_config.json", "*.jinja"]


def find_weights(model: str, cache: Path | None = None) -> Path:
    """Blocks while it downloads, with a progress bar on stderr."""
    if model.startswith(("/", ".", "~")) or Path(model).is_dir():
        folder = Path(model).expanduser().resolve()
        if not folder.is_dir():
            raise StartError(f"{folder} is not a folder. Check the path after `local/`.")
    else:
        folder = _download(model, cache)
    if missing := _missing(folder):
        raise StartError(
            f"{model} has no {', '.join(missing)}. Name a chat model in safetensors format."
        )
    return folder


def _download(model: str, cache: Path | None) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import HFValidationError
    from huggingface_hub.utils.tqdm import tqdm

    bars = ExitStack()

    class Bar(tqdm):
        """Erased at the end. The hub leaves its bars open, with the cursor among them."""

        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"leave": False})  # type: ignore[no-untyped-call]
            bars.enter_context(self)

    def snapshot(offline: bool) -> Path:
        return Path(
            snapshot_download(
                model,
                allow_patterns=_WANTED,
                ignore_patterns=["*/*"],
                cache_dir=cache,
                token=False,
                local_files_only=offline,
                tqdm_class=Bar,
            )
        )

    try:
        # The cache first, so that a model once fetched never waits for the network.
        with suppress(FileNotFoundError):
            if not _missing(cached := snapshot(offline=True)):
                return cached
        with bars:
            return snapshot(offline=False)
    except HFValidationError:
        raise StartError(
            f"`{model}` is neither a folder nor a hub id. Write `local/<owner>/<name>`."
        ) from None
    except Exception as error:  # The hub lets its HTTP library's errors through.
        cause = str(error).strip().partition("\n")[0]
        raise StartError(
            f"cannot download {model}: {cause}\nCheck the id and the connection. "
            "For a gated or private model, download it yourself and name its folder."
        ) from None


def _missing(folder: Path) -> list[str]:
    shards = {"model.safetensors"}
    if (folder / _INDEX).exists():
        shards = set(json.loads((folder / _INDEX).read_bytes())["weight_map"].values())
    return [name for name in [*_SMALL_FILES, *sorted(shards)] if not (folder / name).exists()]
