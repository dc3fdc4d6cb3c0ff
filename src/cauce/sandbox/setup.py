"""From an agent's settings to its walls, and the trial that shows whether they stand here."""

import os
import shutil
import sys
from collections.abc import Collection
from pathlib import Path

from cauce.core.environment import Environment
from cauce.core.errors import ConfigError, StartError
from cauce.core.rules import Boundary
from cauce.core.settings import SandboxSettings
from cauce.core.shortening import error_text
from cauce.permissions.files import resolved, with_home
from cauce.permissions.git_files import global_ignore_file
from cauce.sandbox.guards import read_only_in, refuse_unsafe_folder
from cauce.sandbox.launcher import PYTHON, SandboxLauncher
from cauce.sandbox.toolchains import Toolchains, may_be_mounted
from cauce.sandbox.walls import Walls, outermost

_TRIAL_SECS = 30.0
_CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE")
_KERNEL = tuple(map(Path, ("/proc", "/dev", "/tmp")))

_INSTALL = "Install bubblewrap 0.8 or later, as with `sudo apt install bubblewrap`."
_APPARMOR = (
    "Ubuntu's AppArmor rule forbids it. Allow it once: `sudo apt install apparmor-profiles`, copy "
    "/usr/share/apparmor/extra-profiles/bwrap-userns-restrict to /etc/apparmor.d/, and load the "
    "copy with `sudo apparmor_parser -r`."
)
_CONTAINER = (
    "The container forbids it. Start that with `--security-opt seccomp=unconfined --security-opt "
    "apparmor=unconfined --security-opt systempaths=unconfined`, or run cauce outside it."
)
_NAMESPACES = (
    "It needs user namespaces. Check `sysctl user.max_user_namespaces` and "
    "`kernel.unprivileged_userns_clone`, and that no systemd unit sets `RestrictNamespaces`."
)


class SandboxUnavailable(StartError):
    """This machine cannot run a sandbox as it is. The message names the cure."""

    def __init__(self, cure: str) -> None:
        self.cure = cure
        super().__init__(
            f"the sandbox cannot start. {cure} Without `sandbox`, commands run as you, and ask."
        )


async def build_walls(
    settings: SandboxSettings,
    boundary: Boundary,
    environ: Environment,
    folder: Path | None = None,
    repository: Path | None = None,
    withheld: Collection[str] = (),
    own_path: str = "",
) -> Walls:
    """The agent works in a plain `folder`, or in clones of a `repository`. They are tried once.

    `own_path` is the PATH that the agent's `env` sets, if any.
    """
    if not sys.platform.startswith("linux"):
        raise SandboxUnavailable("It needs Linux. Run this agent on a Linux worker or in a VM.")
    hidden = [*boundary.protected, *filter(None, [boundary.state_dir])]
    read_only = []
    if folder:
        refuse_unsafe_folder(folder, boundary, environ)
        _claim_env_file(folder, boundary.env_file)
        read_only = outermost(read_only_in(folder, boundary, environ))
    if not (bwrap := shutil.which("bwrap", path=environ.get("PATH"))):
        raise SandboxUnavailable(_INSTALL)
    private = [resolved(with_home("~", environ)), *hidden, *filter(None, [folder, repository])]
    search_path = f"{environ.get('PATH', os.defpath)}:{own_path}"
    toolchains = Toolchains({**environ, "PATH": search_path}, private, folder)
    git_ignore = global_ignore_file(environ)
    readable = [*toolchains.on_path(), *toolchains.for_program(PYTHON), *_listed(settings)]
    readable += [Path(environ[name]) for name in _CERTIFICATES if environ.get(name)]
    readable = [path for path in (*readable, git_ignore) if _needs_a_mount(path, folder)]
    walls = Walls(
        settings=settings,
        bwrap=bwrap,
        toolchains=toolchains,
        folder=folder,
        readable=outermost(readable),
        read_only=read_only,
        hidden=hidden,
        withheld=frozenset(withheld),
        environ=environ,
        git_ignore=git_ignore if git_ignore in readable else None,
    )
    done = await SandboxLauncher(walls).run(
        ["/bin/sh", "-c", ":"], cwd=Path("/"), env={}, timeout=_TRIAL_SECS, merge_stderr=True
    )
    if not done.ok:
        said = error_text(done.stdout) or "nothing"
        raise SandboxUnavailable(f"{cure_for(said)} bubblewrap said: {said.rstrip('.')}.")
    return walls


def cure_for(said: str, root: Path = Path("/")) -> str:
    """By what bubblewrap said, and by the signs that a machine shows under `root`."""
    if "Unknown option" in said:
        return _INSTALL
    if (root / ".dockerenv").exists() or (root / "run/.containerenv").exists():
        return _CONTAINER
    if "RTM_NEWADDR" in said or "uid map: Permission denied" in said:
        return _APPARMOR
    return _NAMESPACES


def _listed(settings: SandboxSettings) -> list[Path]:
    paths = [Path(os.path.normpath(each)) for each in settings.read]
    for index, path in enumerate(paths):
        if not os.path.exists(path):  # noqa: PTH110
            raise ConfigError(f"{path} does not exist. Correct it.", ("sandbox", "read", index))
        if any(own.is_relative_to(resolved(path)) for own in _KERNEL):
            problem = f"the sandbox has a {path} of its own. Name something below it."
            raise ConfigError(problem, ("sandbox", "read", index))
    return paths


def _needs_a_mount(path: Path, folder: Path | None) -> bool:
    return os.path.exists(path) and may_be_mounted(path, folder)  # noqa: PTH110


def _claim_env_file(folder: Path, file: Path | None) -> None:
    """An empty `.env` is made if there is none, or the agent could write the one that is read."""
    if file and resolved(file).is_relative_to(folder) and not file.exists():
        try:
            file.touch(mode=0o600)
        except OSError as error:
            raise StartError(f"cannot make {file}: {error.strerror}.") from None
