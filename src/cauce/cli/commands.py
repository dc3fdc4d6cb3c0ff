"""The commands and their options. Each one's module is imported only when it runs."""

from pathlib import Path
from typing import Annotated

import typer

from cauce.cli.startup import ignore_early_hangup, start_service

app = typer.Typer(
    help="Put an AI agent in a chat room. With no command, chat in the terminal.",
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

ConfigFile = Annotated[
    Path | None,
    typer.Option("--config", "-c", help="Default: ./cauce.yaml, else the user's config folder."),
]
AgentName = Annotated[str | None, typer.Option("--agent", "-a", help="Default: the first.")]
Model = Annotated[str | None, typer.Option("--model", "-m", help="In place of the agent's own.")]
Raw = Annotated[bool, typer.Option("--no-redact", help="Show secrets as they are.")]
Json = Annotated[bool, typer.Option("--json", help="Print a JSON object a line.")]
ConversationId = Annotated[str, typer.Argument(help="A conversation's id, or its start.")]

history = typer.Typer(help="List, search, show, export and prune conversations.")
app.add_typer(history, name="history")
worktrees = typer.Typer(help="List the work that is kept, and remove what is merged.")
app.add_typer(worktrees, name="worktrees")


@app.callback(invoke_without_command=True)
def root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if version:
        from importlib import metadata

        print(f"cauce {metadata.version('cauce')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        chat()


@app.command()
def chat(
    config: ConfigFile = None, agent: AgentName = None, model: Model = None, raw: Raw = False
) -> None:
    """Chat in the terminal."""
    from cauce.cli import chat, process

    process.run(chat.chat(config, agent, model, not raw))


@app.command()
def run(
    prompt: Annotated[str, typer.Argument(help="`-` reads it from standard input.")],
    config: ConfigFile = None,
    agent: AgentName = None,
    model: Model = None,
    json: Json = False,
    raw: Raw = False,
    stdin: Annotated[
        bool, typer.Option("--stdin", help="Append standard input to the prompt.")
    ] = False,
    go_on: Annotated[
        bool, typer.Option("--continue", help="Go on with this folder's latest run.")
    ] = False,
) -> None:
    """Run one turn. Exits with 0 for a whole answer, 2 for bad usage or config, 1 otherwise."""
    from cauce.cli import run

    options = run.Options(config, agent, model, json, not raw, stdin, go_on)
    raise typer.Exit(run.main(prompt, options))


@app.command("open")
def open_(conversation: ConversationId, config: ConfigFile = None, raw: Raw = False) -> None:
    """Go on with a room's conversation in the terminal."""
    from cauce.cli import process
    from cauce.cli.open import open_conversation

    process.run(open_conversation(config, conversation, not raw))


@app.command()
def serve(config: ConfigFile = None) -> None:
    """Run the configured channels."""
    start_service(config)


@app.command()
def send(
    channel: Annotated[str, typer.Option(help="A channel's `type`, or its `id`.")],
    room: Annotated[str, typer.Option(help="As /status shows it there.")],
    text: Annotated[str, typer.Argument(help="Markdown. `-` reads it from standard input.")] = "",
    config: ConfigFile = None,
    thread: Annotated[str, typer.Option(help="As /status shows it there.")] = "",
    file: Annotated[
        Path | None, typer.Option(help="A file to post. With --ask, text for the agent to read.")
    ] = None,
    ask: Annotated[bool, typer.Option("--ask", help="Start a turn on the text.")] = False,
    agent: Annotated[str, typer.Option(help="With --ask. Default: the channel's own.")] = "",
    key: Annotated[str, typer.Option(help="Sending the same key again does nothing.")] = "",
) -> None:
    """Post a line or a file through the running service, or start a turn."""
    from cauce.app.send_socket import SendRequest
    from cauce.cli import process, send

    request = SendRequest(
        channel=channel, room=room, thread=thread, agent=agent, text=text, ask=ask, key=key
    )
    raise typer.Exit(0 if process.run(send.send(config, send.read_request(request, file))) else 1)


@app.command()
def web(
    config: ConfigFile = None,
    agent: AgentName = None,
    model: Model = None,
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="Default: 8765.")] = None,
) -> None:
    """Chat in the browser."""
    from cauce.cli import process, web

    process.run(web.web(config, agent, model, port))


@app.command()
def init(
    config: Annotated[
        Path | None,
        typer.Option("--config", "-c", help="The file to write or add to. Default: cauce.yaml."),
    ] = None,
    model: Annotated[str | None, typer.Option(help="Default: the best that is found.")] = None,
    channel: Annotated[
        str | None, typer.Option(help="matrix, telegram, discord, slack or web.")
    ] = None,
    working_dir: Annotated[str | None, typer.Option(help="A folder, or {{worktree}}.")] = None,
    owner: Annotated[str | None, typer.Option(help="Your id, in place of sending a code.")] = None,
    homeserver: Annotated[str | None, typer.Option(help="For Matrix.")] = None,
    user_id: Annotated[str | None, typer.Option(help="For Matrix: the bot's account.")] = None,
    api_url: Annotated[str | None, typer.Option(help="In place of the platform's own.")] = None,
    check: Annotated[
        str | None, typer.Option(help="The command that runs the tests, or `none`.")
    ] = None,
    add: Annotated[
        bool | None,
        typer.Option("--add/--no-add", help="Add an agent to the existing config. Default: ask."),
    ] = None,
) -> None:
    """Write a config, or add this project to one.

    Tokens are asked for, or read from variables such as TELEGRAM_TOKEN.
    """
    from cauce.cli import process
    from cauce.cli.init import command, questions

    answers = questions.Answers(
        model, channel, working_dir, owner, homeserver, user_id, api_url, check, add
    )
    raise typer.Exit(0 if process.run(command.init(config, answers)) else 1)


@app.command()
def doctor(config: ConfigFile = None) -> None:
    """Check the config, the models, the channels and the state folder."""
    from cauce.cli import doctor, process

    raise typer.Exit(0 if process.run(doctor.doctor(config)) else 1)


@app.command()
def schema() -> None:
    """Print the config's JSON Schema, for editors."""
    import json

    from cauce.cli.schema import config_schema

    print(json.dumps(config_schema(), indent=1))


@app.command()
def worker(
    label: Annotated[list[str], typer.Option("--label", "-l", help="What `runs_on` calls it.")],
    config: ConfigFile = None,
) -> None:
    """Host sessions for a gateway elsewhere."""
    ignore_early_hangup()
    from cauce.cli import process, worker

    process.run(worker.work(config, label))


@app.command()
def usage(
    config: ConfigFile = None,
    days: Annotated[int, typer.Option(min=1, max=10_000, help="How far back.")] = 30,
    json: Json = False,
) -> None:
    """Report tokens and cost, by day."""
    from cauce.cli import history, process

    process.run(history.usage(config, days, json))


@history.callback(invoke_without_command=True)
def history_root(context: typer.Context, config: ConfigFile = None) -> None:
    context.obj = config
    if context.invoked_subcommand is None:
        list_(context)


@history.command("list")
def list_(context: typer.Context, config: ConfigFile = None) -> None:
    """List conversations, the most recent first."""
    from cauce.cli import history, process

    process.run(history.list_conversations(config or context.obj))


@history.command()
def search(
    context: typer.Context,
    words: Annotated[list[str], typer.Argument(help="All must be there. Quote a phrase.")],
    config: ConfigFile = None,
) -> None:
    """Find conversations by what was said in them. Exits with 1 if there is none."""
    from cauce.cli import history, process

    raise typer.Exit(0 if process.run(history.search(config or context.obj, words)) else 1)


@history.command()
def show(
    context: typer.Context,
    conversation: ConversationId,
    config: ConfigFile = None,
    raw: Raw = False,
) -> None:
    """Print one conversation."""
    from cauce.cli import history, process

    process.run(history.show(config or context.obj, conversation, not raw))


@history.command()
def export(
    context: typer.Context,
    conversation: Annotated[str | None, typer.Argument(help="Default: all.")] = None,
    config: ConfigFile = None,
    raw: Raw = False,
) -> None:
    """Print conversations as JSON, one a line."""
    from cauce.cli import history, process

    process.run(history.export(config or context.obj, conversation, not raw))


@history.command()
def approvals(context: typer.Context, config: ConfigFile = None) -> None:
    """Print who approved or denied what."""
    from cauce.cli import history, process

    process.run(history.approvals(config or context.obj))


@history.command()
def prune(
    context: typer.Context,
    days: Annotated[float, typer.Option("--older-than", min=0, help="Days since the last turn.")],
    config: ConfigFile = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count them.")] = False,
) -> None:
    """Delete old conversations. Spend, approvals and branches with work are kept."""
    from cauce.cli import history, process

    process.run(history.prune(config or context.obj, days, dry_run))


@worktrees.callback(invoke_without_command=True)
def worktrees_root(context: typer.Context, config: ConfigFile = None) -> None:
    context.obj = config
    if context.invoked_subcommand is None:
        from cauce.cli import process, worktrees

        process.run(worktrees.show(config))


@worktrees.command("prune")
def prune_worktrees(context: typer.Context, config: ConfigFile = None) -> None:
    """Remove the worktrees and branches whose work the base has."""
    from cauce.cli import process, worktrees

    process.run(worktrees.prune(config or context.obj))
