"""Who may take part in a race: the names as they are typed, and where each agent works. No I/O."""

import re
from collections.abc import Sequence

from cauce.core.errors import CauceError
from cauce.core.race import MAX_ATTEMPTS
from cauce.core.race_steps import Site
from cauce.output.fences import code_span

USAGE = (
    f"`/race NAME,NAME TASK` runs 2 to {MAX_ATTEMPTS} attempts at once. "
    "Name an agent twice for two of its own."
)
_NEEDS_A_WORKTREE = 'It needs `working_dir: "{{worktree}}"`, without `shared`.'
_SHOWN_NAME_CHARS = 40
_WORD = r"[^\s,]*"
_COMMA = re.compile(r"\s*,[\s,]*")


class Refused(CauceError):
    """A race that does not begin. Nothing was run or spent."""


def read_entries(argument: str, agents: Sequence[str]) -> tuple[list[str], str]:
    """The agents in the order named, as the config spells them, and the task."""
    by_name = {name.casefold(): name for name in agents}
    longest_first = sorted(map(re.escape, agents), key=len, reverse=True)
    a_name = re.compile(
        rf"(?:{'|'.join(longest_first)})(?=[:.]?(?:[\s,]|$))|{_WORD}", re.IGNORECASE
    )
    named: list[str] = []
    rest = argument.strip()
    while found := a_name.match(rest):
        named.append(found[0])
        rest = rest[found.end() :].lstrip(":.")
        if (comma := _COMMA.match(rest)) is None or len(named) > MAX_ATTEMPTS:
            break
        rest = rest[comma.end() :]
    permitted = f"Here it may choose {', '.join(map(code_span, agents))}."
    if len(named) < 2 or not all(named):
        raise Refused(f"{USAGE} {permitted}")
    if unknown := [name for name in named if name.casefold() not in by_name]:
        name = code_span(unknown[0][:_SHOWN_NAME_CHARS])
        raise Refused(f"{name} is not among this channel's `agents`. {permitted}")
    if len(named) > MAX_ATTEMPTS:
        raise Refused(f"A race has at most {MAX_ATTEMPTS} attempts.")
    return [by_name[name.casefold()] for name in named], rest.strip()


def means_none(argument: str) -> bool:
    """For `/pick none`."""
    return argument.strip().rstrip(".").casefold() == "none"


def check_source(agent: str, site: Site) -> None:
    """The conversation's own agent needs no sandbox, unless it takes part."""
    if not site.repository:
        raise Refused(
            f"A race begins from this conversation's worktree, and {code_span(agent)} has none of "
            f"its own. {_NEEDS_A_WORKTREE} `/agent` chooses another."
        )


def check_entrant(agent: str, site: Site, source: Site, is_on_same_machine: bool) -> None:
    """On another machine, the same repository is one that shares its history."""
    name = code_span(agent)
    if not site.is_sandboxed:
        raise Refused(f"{name} cannot race, as it has no `sandbox`.")
    if not site.repository:
        raise Refused(f"{name} cannot race, as it has no worktree of its own. {_NEEDS_A_WORKTREE}")
    if not site.commits or (is_on_same_machine and site.repository != source.repository):
        raise Refused(f"{name} cannot race here, as it works in another repository.")


def known_to_all(source: Site, sites: Sequence[Site]) -> str:
    """The latest of the source's commits that every site has, or else the oldest of them."""
    shared = (each for each in source.commits if all(each in site.commits for site in sites))
    return next(shared, source.commits[-1])
