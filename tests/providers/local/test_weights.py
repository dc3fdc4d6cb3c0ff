import io

import huggingface_hub
from huggingface_hub.utils.tqdm import tqdm

from cauce.providers.local.weights import find_weights


def test_a_bar_that_the_hub_leaves_open_is_erased(smol_model, monkeypatch):
    screen = io.StringIO()
    left_open = []

    def download(model, *, local_files_only, tqdm_class=tqdm, **options):
        if local_files_only:
            raise FileNotFoundError
        left_open.append(tqdm_class(total=10, desc="Downloading", file=screen))
        return smol_model

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    assert find_weights("owner/name") == smol_model
    *earlier, last_drawn, after_cursor = screen.getvalue().split("\r")
    assert "Downloading" in "".join(earlier)
    assert last_drawn.isspace()
    assert after_cursor == ""
