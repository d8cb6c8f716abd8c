import os
import signal

import click

from tenuto.cli.fleet_options import parsed_by, queue_option, send_fleet_log, temporal_option
from tenuto.cli.options import given_flags, pass_settings
from tenuto.config import values
from tenuto.config.settings import Settings, flag
from tenuto.util.errors import SettingsError

_BEYOND_GRACE = 15.0
"""Seconds for runs to let go, and for Temporal to hear of it. If it is away, their heartbeats run out."""


@click.command()
@click.option("--agent", metavar="MODULE:NAME", help="Serve your own Agent, or a function that makes one.")
@click.option(
    "--concurrency",
    default="16",
    metavar="N",
    callback=parsed_by(values.positive),
    help="The most runs at once. Default: 16.",
)
@click.option(
    "--grace",
    default="20s",
    metavar="T",
    callback=parsed_by(values.duration),
    help="After SIGTERM, the time that steps under way get to end. Default: 20s.",
)
@temporal_option
@queue_option
@pass_settings(without=("conversation",))
def command(
    agent: str | None, concurrency: int, grace: float, temporal: str | None, queue: str, settings: Settings
) -> None:
    """Serve runs for a fleet. Its settings are each job's defaults, and the most that a job can ask for.

    SIGTERM or Ctrl-C hands its runs over to other workers.
    """
    import asyncio

    from tenuto.cli.headless.stderr import Outlet
    from tenuto.fleet.agents import Agents, import_agent
    from tenuto.fleet.connect import connected, explained
    from tenuto.fleet.job import Job
    from tenuto.fleet.worker import log, make_worker, wake_due_jobs
    from tenuto.session.notify import check_urls
    from tenuto.util.tasks import race, run_to_end

    if agent and (unused := given_flags().keys() - {"journal", "workspace", "log_level", "notify"}):
        raise SettingsError(f"{flag(min(unused))} doesn't go with --agent. Set it on the Agent.")
    check_urls(settings.notify)
    outlet = Outlet(2)
    send_fleet_log(settings.log_level, lambda line: outlet.write(f"{line}\n"))
    for warning in settings.warnings:
        log.warning("%s", warning)

    async def serve() -> None:
        told, loop = asyncio.Event(), asyncio.get_running_loop()
        agents = Agents(settings, import_agent(agent) if agent else None)
        if not agent:
            async with agents.lend(Job("Wrong settings should stop the worker, not fail its jobs.")):
                pass
        async with connected(settings.journal, temporal) as (journal, client):
            worker = make_worker(
                client,
                journal,
                agents,
                queue=queue,
                concurrency=concurrency,
                grace=grace,
                notify_urls=settings.notify,
            )
            for number in (signal.SIGTERM, signal.SIGINT):
                loop.add_signal_handler(number, told.set)

            async def leave() -> None:
                await told.wait()
                log.info("Handing runs over.")
                await race(worker.shutdown(), asyncio.sleep(grace + _BEYOND_GRACE), grace=0)

            log.info("Serving the queue '%s', %d runs at once (pid %d).", queue, concurrency, os.getpid())
            try:
                await race(worker.run(), leave(), wake_due_jobs(client, journal, queue), grace=1.0)
            except RuntimeError as error:
                address = client.service_client.config.target_host
                raise explained(error.__cause__ or error, address) from error
            await agents.aclose()

    try:
        run_to_end(serve())
    finally:
        outlet.drain(1.0)
