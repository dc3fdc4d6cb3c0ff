"""What tokens cost: by the config's `price`, or else by the `genai-prices` package."""

import asyncio
import importlib
import sys
from functools import lru_cache

from msgspec.structs import replace

from cauce.core.events import Usage
from cauce.core.settings import PriceSettings


async def priced(usage: Usage, model: str, price: PriceSettings | None = None) -> Usage:
    """With its cost, or with its tokens marked as of unknown price."""
    await load_prices(price)
    return priced_now(usage, model, price)


async def load_prices(price: PriceSettings | None) -> None:
    """The list is slow to load, and with a `price` it is not needed."""
    if not price and "genai_prices" not in sys.modules:
        await asyncio.to_thread(importlib.import_module, "genai_prices")


def priced_now(usage: Usage, model: str, price: PriceSettings | None = None) -> Usage:
    """For a caller that cannot wait. It should have called `load_prices`."""
    if price:
        read = price.input if price.cache_read is None else price.cache_read
        written = price.input if price.cache_write is None else price.cache_write
        fresh = usage.input - usage.cache_read - usage.cache_write
        cost = fresh * price.input + usage.output * price.output
        cost += usage.cache_read * read + usage.cache_write * written
        return replace(usage, cost_usd=cost / 1_000_000)
    listed = _listed(model, usage.input, usage.output, usage.cache_read, usage.cache_write)
    if listed is None:
        return replace(usage, unpriced=usage.input + usage.output)
    return replace(usage, cost_usd=listed)


@lru_cache(maxsize=16)
def listed_window(model: str) -> int | None:
    """The size of the model's context, which the same list has."""
    import genai_prices

    try:
        return genai_prices.calc_price(genai_prices.Usage(), model).model.context_window
    except (LookupError, ValueError):
        return None


@lru_cache(maxsize=16)
def _listed(model: str, tokens_in: int, tokens_out: int, read: int, written: int) -> float | None:
    import genai_prices

    counts = genai_prices.Usage(
        input_tokens=tokens_in,
        output_tokens=tokens_out,
        cache_read_tokens=read,
        cache_write_tokens=written,
    )
    try:
        return float(genai_prices.calc_price(counts, model).total_price)
    except (LookupError, ValueError):
        return None
