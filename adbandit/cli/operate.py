"""`doctor`, `rejected` and `rebuild`."""

import click

from adbandit.cli.output import console, json_option, notify, print_json, progress_bar
from adbandit.cli.server_options import server_options
from adbandit.runtime.settings import Settings

_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red"}


@click.command()
@json_option
@server_options
def doctor(as_json: bool, settings: Settings) -> None:
    """Check the set-up. Exits with 1 if there is a problem."""
    from adbandit.runtime.connect import connect
    from monitoring.doctor import examine

    with connect(settings) as services:
        checks = examine(services)
    if as_json:
        print_json({"checks": checks})
    else:
        for check in checks:
            click.echo(f"{click.style(f'{check.status:8}', fg=_COLOURS[check.status])} {check.message}")
    if any(check.status == "problem" for check in checks):
        raise SystemExit(1)


@click.command()
@click.option("--last", type=click.IntRange(1), default=100, show_default=True, metavar="N", help="How many to show.")
@click.option("--resend", is_flag=True, help="Send again those that can now be used. None counts twice.")
@click.option("--too-old", is_flag=True, help="With --resend, also those set aside as too old. Only if they are new.")
@json_option
@server_options
def rejected(last: int, resend: bool, too_old: bool, as_json: bool, settings: Settings) -> None:
    """Show the records that could not be used, or send them again."""
    from heapq import nlargest

    from adbandit.runtime.connect import connect
    from monitoring.report.terminal import print_rejections
    from optimizer.events.rejections import read_rejections
    from optimizer.worker.resend import resend_rejected

    if too_old and not resend:
        raise click.UsageError("--too-old goes with --resend.")
    with connect(settings) as services:
        if resend:
            done = resend_rejected(services, too_old)
            if as_json:
                print_json(done._asdict())
            else:
                click.echo(f"Sent {done.sent:,} again. {done.still_unusable:,} still cannot be used.")
            return
        found = nlargest(
            last, read_rejections(services.log, services.topics.rejected), lambda r: (r.timestamp, r.offset)
        )
    if as_json:
        print_json(found[::-1])
    else:
        print_rejections(console(), found[::-1])
    if len(found) == last:
        notify(f"These are the last {last:,}. --last shows more.")


@click.command()
@click.option("--accept-loss", is_flag=True, help="Go on past records that are neither in Kafka nor in a checkpoint.")
@server_options
def rebuild(accept_loss: bool, settings: Settings) -> None:
    """Rebuild Redis from Kafka. Workers may keep running."""
    from adbandit.runtime.connect import connect
    from adbandit.runtime.process import tune_interpreter
    from optimizer.stream.health import refuse_eviction
    from optimizer.stream.progress import describe_losses
    from optimizer.stream.topics import resume_topics
    from optimizer.worker import restore

    tune_interpreter()
    with connect(settings) as services, progress_bar() as bar:
        refuse_eviction(services.store.health())
        resume_topics(services.log, services.topics)
        task, records = bar.add_task("Rebuilding", total=None), 0
        for records, total in restore.rebuild(services, accept_loss):
            bar.update(task, completed=records, total=total)
        gaps = services.store.offsets().lineage.gaps
    click.echo(f"Rebuilt the counts from {records:,} records. {describe_losses(gaps)}".rstrip())
