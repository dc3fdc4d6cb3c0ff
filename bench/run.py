"""`make bench ARGS="claude matrix"` runs some measures; `--chart FILE` also draws the ratios."""

import argparse
import asyncio
import html
import math
import os
import resource
import subprocess
import sys
from pathlib import Path
from statistics import median

from bench import peers, scale, workspaces
from bench.contenders import install_peers
from bench.servers import Model
from tests.support.model_server import serving

MEASURES = [
    *(peers.claude, peers.matrix, peers.decoding, peers.starting),
    *(scale.crowd, scale.growth, scale.stalls, scale.endurance, scale.cluster),
    *(workspaces.sandbox, workspaces.bug_fix, workspaces.snapshots),
]
ISOLATE = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def figure(samples, unit):
    def short(value):
        return f"{value:,.{0 if abs(value) >= 100 or not unit else 1}f}"

    middle = f"{short(median(samples))} {unit}".strip()
    if len(samples) == 1:
        return middle
    return f"{middle} ({short(min(samples))}–{short(max(samples))})"


def line(row):
    against = f"{row.against}: {figure(row.theirs, row.unit)}" if row.theirs else ""
    verdict = (
        ""
        if row.most is None
        else f"≤ {row.most:,g}: {'met' if row.score <= row.most else '**missed**'}"
    )
    ratio = f"{row.score:.3g}" if row.theirs else ""
    return f"| {row.name} | {figure(row.ours, row.unit)} | {against} | {ratio} | {verdict} |"


def chart(rows):
    """Bars on a logarithmic scale, from the peer's figure to ours."""

    def x(ratio):
        return round(760 + 130 * math.log10(max(ratio, 0.01)))

    rows = [row for row in rows if row.theirs and not row.against.startswith(("one ", "after "))]
    height = 28 * len(rows) + 50
    parts = [f'<rect width="900" height="{height}" fill="white"/>']
    for tick in (0.01, 0.1, 1):
        parts.append(f'<path d="M{x(tick)} 10V{height - 32}" stroke="#bbb"/>')
        parts.append(f'<text x="{x(tick)}" y="{height - 14}" text-anchor="middle">{tick}×</text>')
    for index, row in enumerate(rows):
        y, (left, right) = 16 + 28 * index, sorted((x(row.score), x(1)))
        colour = "#c2410c" if row.most and row.score > row.most else "#0f766e"
        label = html.escape(f"{row.name}, against {row.against}")
        parts.append(f'<text x="12" y="{y + 13}">{label}</text>')
        parts.append(
            f'<rect x="{left}" y="{y}" width="{right - left}" height="17" fill="{colour}"/>'
        )
        parts.append(f'<text x="{right + 8}" y="{y + 13}">{row.score:.2g}×</text>')
    frame = f'xmlns="http://www.w3.org/2000/svg" viewBox="0 0 900 {height}"'
    return (
        f'<svg {frame} font-family="sans-serif" font-size="13">\n' + "\n".join(parts) + "\n</svg>\n"
    )


async def measure(chosen):
    print("| Measure | cauce | Against | Ratio | Target |\n|---|---|---|---|---|")
    model, rows = Model(), []
    async with serving(model.app) as model.url:
        for each in chosen:
            rows += (found := await each(model))
            print("\n".join(map(line, found)), flush=True)
    return rows


def main():
    known = {each.__name__: each for each in MEASURES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=" ".join(known))
    parser.add_argument("--chart", type=Path)
    parser.add_argument("--not-isolated", action="store_true", help="Keep the machine's network.")
    options = parser.parse_args()
    if unknown := set(options.names) - known.keys():
        parser.error(f"there is no measure {unknown.pop()}")
    install_peers()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # For the crowd.
    if not options.not_isolated:
        if subprocess.run([*ISOLATE, "true"]).returncode:
            sys.exit("No network namespace can be made for the peers. Pass --not-isolated.")
        os.execvp(
            "unshare",
            [*ISOLATE, sys.executable, "-m", "bench.run", "--not-isolated", *sys.argv[1:]],
        )
    rows = asyncio.run(measure([known[name] for name in options.names or known]))
    if options.chart:
        options.chart.write_text(chart(rows))


main()
