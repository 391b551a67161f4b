"""The half of the pytest plugin that needs samerun's dependencies: `samerun pytest-proxy`, one process for a session.

The other half, `pytest_plugin`, may be installed in another environment, so neither imports the other. They exchange
the lines of JSON that `messages.py` defines.
"""
