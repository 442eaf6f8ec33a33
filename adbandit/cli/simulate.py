"""`adbandit simulate`."""

from pathlib import Path

import click

from adbandit.cli.file_options import file_options
from adbandit.cli.output import console, json_option, notify, print_json, progress_bar
from producer.files import FileOptions


@click.command()
@click.argument("sources", metavar="SCENARIO...", nargs=-1, required=True)
@click.option(
    "--policy",
    "policies",
    metavar="P,Q",
    multiple=True,
    help="By default, the usual contenders. Also discounted-thompson[:HALF-LIFE].",
)
@click.option("--runs", type=click.IntRange(1, 100_000), help="By default 100; 2,000 for restaurants; 5 for context.")
@click.option("--seed", type=click.IntRange(min=0), default=0, help="The same seed gives the same result.")
@click.option("--rounds", type=click.IntRange(min=1), help="Visitors in a run, in place of the scenario's.")
@click.option("--batch", type=click.IntRange(min=1), help="Visitors decided at once, in place of the scenario's.")
@click.option("--ads", type=click.IntRange(1, 1000), help="Ads at the start of a built-in scenario. By default 10.")
@click.option("--holdout", type=click.FloatRange(0, 1), help="The part of the traffic that is split evenly.")
@click.option("--min-share", type=click.FloatRange(0, 1), help="The least share that the policy gives each ad.")
@click.option("--html", type=click.Path(dir_okay=False, path_type=Path), help="Plot regret over time to this file.")
@json_option
@file_options
def simulate(
    sources: tuple[str, ...],
    policies: tuple[str, ...],
    runs: int | None,
    seed: int,
    rounds: int | None,
    batch: int | None,
    ads: int | None,
    holdout: float | None,
    min_share: float | None,
    html: Path | None,
    as_json: bool,
    file_options: FileOptions,
) -> None:
    """Compare policies offline.

    SCENARIO is a .toml file of your own, a CSV (an outcome matrix, or totals), or one of: restaurants, steady,
    delayed, fatigue, newcomer, tide, outage, live, riser, high, value, sine, wear, walk, heavy-delays,
    heavy-values, windfall, repeat, bot, purchases, context.
    """
    from adbandit.simulate.comparison import Overrides, compare, load_scenarios

    names = tuple(",".join(policies).replace(",", " ").split())
    scenarios = load_scenarios(sources, Overrides(names, runs, rounds, batch, ads, holdout, min_share), file_options)
    for scenario in scenarios:
        notify(*scenario.notes)
    with progress_bar() as progress:
        task = progress.add_task("Simulating", total=sum(len(scenario.policies) for scenario in scenarios))
        results = compare(scenarios, seed, lambda work: progress.advance(task, work))
    if as_json:
        print_json({"results": [result.summary() for result in results]})
    else:
        from adbandit.simulate.presentation import table

        console().print(table(results))
    if html:
        from adbandit.simulate.presentation import write_plot

        write_plot(results, html)
        notify(f"Wrote {html}")
