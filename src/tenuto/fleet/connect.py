"""Reaching the fleet's two servers."""

import asyncio
import logging
import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import cache
from typing import Any

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.envconfig import ClientConfig
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig
from temporalio.service import RPCError, RPCStatusCode

from tenuto.fleet.workflow import WORKFLOW, RunInput
from tenuto.journal.postgres import PostgresJournal
from tenuto.util.errors import SettingsError, TenutoError
from tenuto.util.secrets import remember, remember_from, without_password
from tenuto.util.text import one_line

QUEUE = "tenuto"
ADDRESS = "localhost:7233"
SECONDS_TO_CONNECT = 8.0
RPC_TIMEOUT = timedelta(seconds=30)


@asynccontextmanager
async def connected(url: object, address: str | None) -> AsyncIterator[tuple[PostgresJournal, Client]]:
    """Either server's absence is an error within seconds. Later outages are ridden out."""
    if not isinstance(url, str) or not re.match(r"postgres(ql)?://", url, re.IGNORECASE):
        raise SettingsError("A fleet keeps its journal in PostgreSQL. Pass --journal postgresql://...")
    remember_from(os.environ)
    journal, config = PostgresJournal(url), _temporal_config(address)
    try:
        await journal.server.ready(create=True)
        yield journal, await _temporal(config)
    finally:
        await journal.aclose()


async def start_workflow(client: Client, queue: str, run: RunInput) -> None:
    """It does nothing if the run has an open workflow."""
    await client.start_workflow(
        WORKFLOW,
        run,
        id=f"{queue}/{run.conversation}",
        task_queue=queue,
        id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
        rpc_timeout=RPC_TIMEOUT,
    )


def explained(error: BaseException, address: str) -> TenutoError:
    text = str(error) or f"it didn't answer in {SECONDS_TO_CONNECT:g} seconds"
    # The client's errors are Rust values, printed whole. The innermost message is the cause.
    cause = (re.findall(r'(?:message|error): "?([^"{}]+)', text) or [text])[-1]
    return TenutoError(one_line(without_password(f"Can't use Temporal at {address}: {cause}"), 500))


def _temporal_config(address: str | None) -> dict[str, Any]:
    """The namespace, TLS and the API key come from Temporal's own variables and profiles."""
    try:
        config: dict[str, Any] = dict(ClientConfig.load_client_connect_config())
    except (RuntimeError, OSError, ValueError) as error:
        cause = one_line(str(error).partition("\n")[0], 300)  # Further lines quote the file, keys and all.
        raise SettingsError(without_password(f"Temporal's settings can't be read: {cause}")) from None
    remember(config.get("api_key"))
    config["target_host"] = address or config.get("target_host") or ADDRESS
    if not re.fullmatch(r"(\[[\da-fA-F:.]+\]|[\w.-]+):\d{1,5}", config["target_host"]):
        raise SettingsError(f"Temporal's address must be HOST:PORT, such as {ADDRESS}.")
    return config


@cache
def _runtime() -> Runtime:
    """By default, the client's own log would be printed among the results."""
    forwarding = LogForwardingConfig(logging.getLogger("tenuto.fleet"), append_target_to_name=False)
    return Runtime(telemetry=TelemetryConfig(logging=LoggingConfig("ERROR", forwarding)))


async def _temporal(config: dict[str, Any]) -> Client:
    try:
        async with asyncio.timeout(SECONDS_TO_CONNECT):
            client = await Client.connect(**config, runtime=_runtime())
            request = DescribeNamespaceRequest(namespace=client.namespace)
            try:
                await client.workflow_service.describe_namespace(request, timeout=timedelta(seconds=5))
            except RPCError as error:
                # A key may be allowed to run workflows, and not to describe their namespace.
                if error.status != RPCStatusCode.PERMISSION_DENIED:
                    raise
            return client
    except (RuntimeError, RPCError, TimeoutError, ValueError) as error:
        raise explained(error, config["target_host"]) from None
