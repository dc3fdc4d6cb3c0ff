"""`make docs` writes what comes from the code: the schema, and the tables between markers."""

import json
import re
from pathlib import Path

from cauce.channels.registry import BUILT_IN, settings_type_of
from cauce.cli.schema import config_schema, schema_of
from cauce.config.schema import FileSettings
from cauce.core.settings import ChannelSettings, ModelSettings
from cauce.gateway.commands import COMMANDS
from cauce.output.secret_rules import FORMATS
from cauce.providers.agent_cli.settings import CliSettings
from cauce.providers.http.settings import HttpSettings
from cauce.providers.registry import default_registry

DOCS = Path(__file__).parent


def table(heads, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [heads, ["---"] * len(heads), *rows])


def key_rows(schema, prefix=""):
    for name, key in schema["properties"].items():
        default = json.dumps(key["default"]).removesuffix(".0") if "default" in key else ""
        default = "required" if name in schema["required"] else default and f"`{default}`"
        choices = ", ".join(f"`{each}`" for each in key.get("enum", []))
        yield [
            f"`{prefix}{name}`",
            default,
            key["description"] + f" One of {choices}." * bool(choices),
        ]
        named = key.get("additionalProperties")
        first, *_, last = key.get("anyOf", [{}, {}])
        within = "[]." if first.get("type") == "array" else "."
        inner = [(key, "."), (last, within), (named, ".NAME.")]
        for part, joint in inner:
            if isinstance(part, dict) and "properties" in part:
                yield from key_rows(part, prefix + name + joint)


def keys(settings_type, *without):
    known = [row for each in without for row in key_rows(schema_of(each))]
    rows = [row for row in key_rows(schema_of(settings_type)) if row not in known]
    return rows and table(["Key", "Default", "Meaning"], rows)


def reference():
    sections = {"Top level": keys(FileSettings), "`model_config`: every model": keys(ModelSettings)}
    sections["`model_config`: every model API"] = keys(HttpSettings, ModelSettings)
    sections["`model_config`: Codex and every ACP agent"] = keys(CliSettings, ModelSettings)
    for name, each in default_registry().settings_types().items():
        shared = next(
            base for base in (HttpSettings, CliSettings, ModelSettings) if issubclass(each, base)
        )
        sections[f"`model_config`: `{name}`"] = keys(each, shared)
    sections["Every channel"] = keys(ChannelSettings)
    for kind in BUILT_IN:
        sections[f"Channel `{kind}`"] = keys(settings_type_of(kind), ChannelSettings)
    return "\n\n".join(f"### {title}\n\n{rows}" for title, rows in sections.items() if rows)


def channels():
    rows = []
    for kind in BUILT_IN:
        own = schema_of(settings := settings_type_of(kind))["properties"]
        offered = [
            "yes" if settings.offers(mode) else "no" for mode in ("partial", "multi_message")
        ]
        key = "stream_mode" if "stream_mode" in own else "stream_drafts"
        rows.append(
            [kind, f"`{key}`", *offered, f"{own['draft_update_interval_ms']['default']} ms"]
        )
    return table(["Channel", "Chosen by", "Drafts", "Multi-message", "Between edits"], rows)


def generated():
    """Each file, with the text that it should have."""
    parts = {
        "reference": reference(),
        "channels": channels(),
        "commands": table(
            ["Command", "Does"], [[f"`/{c.name}`", c.help] for c in COMMANDS.values()]
        ),
        "formats": "; ".join(FORMATS) + ".",
    }
    files = {DOCS / "cauce.schema.json": json.dumps(config_schema(), indent=1) + "\n"}
    for page in DOCS.glob("*.md"):
        files[page] = re.sub(
            r"(?s)(<!-- generated: (\w+) -->\n).*?(<!-- end -->)",
            lambda found: f"{found[1]}{parts[found[2]]}\n{found[3]}",
            page.read_text(),
        )
    return files


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
