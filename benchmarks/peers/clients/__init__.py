"""One module for each contender, run in its own environment.

Each has `async def build(job, read_file)`, which returns an async function from a prompt to the answer.
A contender keeps its defaults, except for what the job asks.
"""
