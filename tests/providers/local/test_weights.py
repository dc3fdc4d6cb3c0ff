import hashlib
import io
import os
import sys
from pathlib import Path

import huggingface_hub
from aiohttp import web
from huggingface_hub.utils.tqdm import tqdm

from cauce.process.launcher import PlainLauncher
from cauce.providers.local.weights import find_weights
from tests.support.command import bare_env
from tests.support.model_server import serving
from tests.support.models import FILES

COMMIT = "a" * 40


def hub_with(names, requests):
    """A hub with one model, `owner/name`. Each of its files holds its own name."""

    def digest(name):
        return hashlib.sha1(name.encode()).hexdigest()

    @web.middleware
    async def record(request, handler):
        requests.append(request)
        return await handler(request)

    async def info(request):
        return web.json_response({"id": "owner/name", "sha": COMMIT})

    async def tree(request):
        entries = [{"type": "file", "path": n, "size": len(n), "oid": digest(n)} for n in names]
        return web.json_response(entries)

    async def file(request):
        name = request.match_info["name"]
        return web.Response(text=name, headers={"ETag": digest(name), "X-Repo-Commit": COMMIT})

    app = web.Application(middlewares=[record])
    app.router.add_get("/api/models/owner/name/revision/main", info)
    app.router.add_get(f"/api/models/owner/name/tree/{COMMIT}", tree)
    app.router.add_get(f"/owner/name/resolve/{COMMIT}/{{name:.+}}", file)
    return app


async def test_a_download_takes_only_the_model_and_sends_no_token(tmp_path):
    """In a process of its own, as the hub's client reads its address on import."""
    script = (
        "from cauce.providers.local.weights import find_weights\n"
        "print(find_weights('owner/name'), end='')"
    )
    requests = []
    hub = hub_with([*FILES, "training_args.bin", "onnx/template.jinja"], requests)
    async with serving(hub) as url:
        env = bare_env(tmp_path, HF_ENDPOINT=url, HF_TOKEN=os.urandom(8).hex())
        ran = await PlainLauncher().run(
            [sys.executable, "-c", script], cwd=tmp_path, env=env, timeout=50
        )
    assert ran.ok, ran.stderr.decode()
    assert {path.name for path in Path(ran.stdout.decode()).iterdir()} == set(FILES)
    assert not any("Authorization" in request.headers for request in requests)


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
