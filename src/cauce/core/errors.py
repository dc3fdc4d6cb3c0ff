"""Every error that cauce raises on purpose. Each message gives the cause and the remedy."""

KeyPath = tuple[str | int, ...]


class CauceError(Exception):
    """An error whose message is meant for a person, with no traceback."""


class ConfigError(CauceError):
    """A setting is wrong. `path` leads to it, so that the loader can add file and line."""

    def __init__(self, problem: str, path: KeyPath = ()) -> None:
        self.problem = problem
        self.path = path
        super().__init__(f"{spell_path(path)}: {problem}" if path else problem)

    def under(self, *prefix: str | int) -> "ConfigError":
        return ConfigError(self.problem, (*prefix, *self.path))


class UnknownModel(ConfigError):
    """No provider is registered under this name."""


class StartError(CauceError):
    """A process, model, folder or connection could not be started."""


class StoreError(CauceError):
    """The state folder cannot be read or written."""


class StoreUnavailable(StoreError):
    """A passing failure, such as a full disk. The same write may succeed later."""


class ChannelError(CauceError):
    """The platform refused, and would refuse the same call again."""


class Unreachable(ChannelError):
    """A passing failure. The call may or may not have taken effect."""


class RateLimited(ChannelError):
    """The platform asks for a wait in `room`, or else everywhere. The call took no effect."""

    def __init__(self, retry_after: float, room: str | None = None) -> None:
        self.retry_after = retry_after
        self.room = room
        super().__init__(f"rate limited for {retry_after:g} s")


class MessageGone(ChannelError):
    """The message to be edited was deleted, has expired or can no longer be changed."""


class MarkupRefused(ChannelError):
    """The platform refused the rendered text. The same text may pass as plain text."""


def spell_path(path: KeyPath) -> str:
    """`("agents", 0, "model")` as `agents[0].model`."""
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).lstrip(".")


def missing_extra(extra: str, purpose: str) -> ConfigError:
    return ConfigError(
        f"{purpose} needs the `{extra}` extra. In cauce's folder, run: pip install '.[{extra}]'"
    )


def first_cause(error: BaseException) -> BaseException:
    """What a task group, or one inside another, was ended by."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
