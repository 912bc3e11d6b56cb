"""An app that runs one agent of the Agents SDK."""


def running(agent, prompt="Help me.", *, stream=False):
    import agents  # It is optional, and the tests that call this skip without it.

    async def app():
        if not stream:
            return (await agents.Runner.run(agent, prompt)).final_output
        result = agents.Runner.run_streamed(agent, prompt)
        async for _ in result.stream_events():
            pass
        return result.final_output

    return app
