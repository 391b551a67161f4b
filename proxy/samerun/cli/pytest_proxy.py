import click


@click.command("pytest-proxy", hidden=True)
def pytest_proxy() -> None:
    """Serve the pytest plugin, which starts this command itself."""
    from samerun.pytest_proxy import server

    server.run()
