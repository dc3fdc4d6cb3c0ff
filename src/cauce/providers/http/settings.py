"""The keys of `model_config` that every model API has."""

from typing import Annotated, Literal

from msgspec import Meta

from cauce.core.settings import Count, Duration, ModelSettings, Temperature, Url, doc
from cauce.providers.http.quirks import Quirk


class HttpSettings(ModelSettings, frozen=True, kw_only=True):
    """The keys of `model_config` that every model API has."""

    base_url: Annotated[Url | None, doc("As the vendor's SDK takes it.")] = None
    timeout_secs: Annotated[Duration, doc("For a whole request that is not streamed.")] = 300.0
    max_tokens: Annotated[Count | None, doc("The longest answer, in tokens.")] = None
    temperature: Annotated[Temperature | None, doc("Default: none is sent.")] = None
    stream: Annotated[bool, doc("False asks for each answer in one piece.")] = True
    max_retries: Annotated[int, Meta(ge=0, le=10), doc("After a passing failure.")] = 3
    context_tokens: Annotated[
        Count | None, doc("Compact before this size. Default: when the API refuses a request.")
    ] = None

    @property
    def effort(self) -> Literal["none", "low", "medium", "high"] | None:
        """`thinking`, for an API that takes only a level."""
        match self.thinking:
            case bool(on):
                return "medium" if on else "none"
            case int(tokens):
                if tokens < 4096:
                    return "low"
                return "medium" if tokens < 16384 else "high"
            case level:
                return level

    def effort_for(self, quirks: Quirk) -> Literal["none", "low", "medium", "high"] | None:
        """The nearest level that a model takes."""
        if Quirk.NO_THINKING in quirks:
            return None
        if self.effort == "none" and Quirk.ALWAYS_THINKS in quirks:
            return "low"
        return self.effort
