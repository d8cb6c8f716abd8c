from contextlib import nullcontext

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

from benchmarks.peers.job import MODEL, SMALL_WINDOW


def remedies(job):
    from langchain.agents import middleware

    return [
        middleware.ModelCallLimitMiddleware(run_limit=job.limit or 50),
        middleware.ModelRetryMiddleware(),
        middleware.ToolErrorMiddleware(lambda error, _: str(error)),
        middleware.ContextEditingMiddleware(edits=[middleware.ClearToolUsesEdit(trigger=SMALL_WINDOW // 2)]),
    ]


def checkpoints(job):
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

    return AsyncSqliteSaver.from_conn_string(f"{job.folder}/checkpoints.db")


async def build(job, read_file):
    model = ChatOpenAI(model=MODEL, base_url=job.url, api_key="none")
    agent = create_agent(model, [read_file], middleware=remedies(job) if job.remedies else ())
    # A turn is two steps of the graph.
    config = {"recursion_limit": 2 * job.limit} if job.limit and not job.remedies else {}
    durable = job.durable and job.remedies
    options = {"config": config | {"configurable": {"thread_id": "only"}}, "durability": "sync"}
    options = options if durable else {"config": config}

    async def run(prompt):
        given = None if durable and job.resume else {"messages": [("user", prompt)]}
        async with checkpoints(job) if durable else nullcontext() as agent.checkpointer:
            return (await agent.ainvoke(given, **options))["messages"][-1].content

    async def watch(prompt):
        given = {"messages": [("user", prompt)]}
        async for mode, item in agent.astream(given, stream_mode=["messages", "values"], **options):
            if mode == "values":
                answer = item["messages"][-1].content
        return answer

    return watch if job.stream else run
