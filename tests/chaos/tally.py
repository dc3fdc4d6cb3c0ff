"""What a storm counts. A tally is a `Counter` by these names."""

UNANSWERED = "Messages unanswered"
DOUBLED = "Answers, receipts or files doubled"
INCOMPLETE = "Answers incomplete or out of place"
ERRORS = "Turns ended by an error, or tracebacks"
RUN_TWICE = "Commands run twice"
UNPERMITTED = "Commands run without permission"
SECRET_CHARS = "Secret characters in any frame"
HALF_MERGED = "Bases left half merged"
FROZEN = "Drafts or prompts left open"
ORPHANS = "Orphan processes"
FIRINGS_LOST = "Firings lost"
FIRINGS_DOUBLED = "Firings doubled"
FAILURES = (
    *(UNANSWERED, DOUBLED, INCOMPLETE, ERRORS, RUN_TWICE, UNPERMITTED, SECRET_CHARS, HALF_MERGED),
    *(FROZEN, ORPHANS, FIRINGS_LOST, FIRINGS_DOUBLED),
)
"""Each must be 0."""

SENT_AGAIN = "Telegram sends of unknown outcome, doubled"
LOST_WHILE_FULL = "People's messages lost to a kill on a full disk"
FORGOTTEN_WHILE_FULL = "cauce's messages forgotten by such a kill"
LIMITS = (SENT_AGAIN, LOST_WHILE_FULL, FORGOTTEN_WHILE_FULL)
"""What docs/reliability.md says may happen. `aftermath.py` has the proof that each needs."""

KILLS = "SIGKILLs of cauce"
KILLS_IN_A_MERGE = "Of them, during a merge"
KILLS_WHILE_FULL = "Of them, with writes held for a full disk"
WORKER_KILLS = "SIGKILLs of the worker"
NATS_KILLS = "SIGKILLs of nats-server"
FULL_DISKS = "Full disks that cauce met"
CUT_STREAMS = "Cut model streams"
UPLOADS_REFUSED = "Tries of an upload that failed"
NETWORK_FAULTS = {
    "matrix": ("429s", "503s", "lost responses"),
    "telegram": ("429s", "503s", "lost responses"),
    "web": ("cut feeds", "lost responses"),
}
FAULTS = (
    *(KILLS, KILLS_IN_A_MERGE, KILLS_WHILE_FULL, WORKER_KILLS, NATS_KILLS, FULL_DISKS),
    *(CUT_STREAMS, UPLOADS_REFUSED),
    *(f"{platform}: {fault}" for platform, faults in NETWORK_FAULTS.items() for fault in faults),
)

COMMANDS_RUN = "Commands run"
RUN_IN_A_SANDBOX = "Of them, in the sandbox"
ALLOWED = "Prompts allowed"
DENIED = "Prompts denied"
TIMED_OUT = "Prompts never answered"
STEERED = "Messages taken in by a running turn"
MERGED = "Merges that landed"
NOT_MERGED = "Merges refused"
FILES_SENT = "Files that arrived"
FILES_GIVEN_UP = "Files given up, with a notice"
RERUNS = "Answers begun anew after a restart"
DELIVERIES = "Webhook deliveries"
TIMES_FIRED = "Firings of the schedule"
FRAMES = "Frames searched for secrets"
MASKED_FRAMES = "Of them, with a secret masked"
FEATURES = (
    *(COMMANDS_RUN, RUN_IN_A_SANDBOX, ALLOWED, DENIED, TIMED_OUT, STEERED, MERGED, NOT_MERGED),
    *(FILES_SENT, FILES_GIVEN_UP, RERUNS, DELIVERIES, TIMES_FIRED, FRAMES, MASKED_FRAMES),
)
"""These and `FAULTS` show what was exercised, so `make chaos` fails if one of them is 0."""

WHOLE, INTERRUPTED, SET_ASIDE = ENDINGS = ("whole", "interrupted", "set aside")
"""Counted as `ENDING: GROUP`, for each agent, each platform, and `all`."""


def failures_in(tally):
    return [name for name in FAILURES if tally[name]]


def report(tally):
    lines = []
    sections = {"Failures": FAILURES, "Stated limits": LIMITS, "Faults": FAULTS, "Work": FEATURES}
    for title, names in sections.items():
        lines += [title, *(f"  {name:50}{tally[name]:8}" for name in names)]
    lines.append(f"{'Turns':24}" + "".join(f"{ending:>12}" for ending in ENDINGS))
    groups = {name.partition(": ")[2] for name in tally if name.partition(": ")[0] in ENDINGS}
    for group in sorted(groups):
        counts = "".join(f"{tally[f'{ending}: {group}']:12}" for ending in ENDINGS)
        lines.append(f"  {group:22}{counts}")
    return "\n".join(lines)
