"""Watches one agent's network with whatever that agent has: the seal's taps, the library, both or neither."""

from samerun.agent.launch import Agent
from samerun.intercept.attempts import Attempts
from samerun.intercept.interceptor import Interceptor
from samerun.intercept.policy import Policy
from samerun.intercept.redirects import Deliver
from samerun.intercept.taps import Taps


class Watch:
    def __init__(self, agent: Agent, policy: Policy, deliver: Deliver) -> None:
        self.attempts = Attempts()
        self._taps = Taps(agent.seal.taps if agent.seal else (), self.attempts)
        self.interceptor = None
        if agent.library:
            is_sealed = agent.sealed or agent.is_sealed_by_library
            self.interceptor = Interceptor(agent.library, policy, self.attempts, deliver, is_sealed=is_sealed)

    def catch_up(self) -> None:
        """Takes in all that the agent has done so far."""
        self._taps.catch_up()
        if self.interceptor:
            self.interceptor.catch_up()

    async def close(self) -> None:
        self._taps.close()
        if self.interceptor:
            await self.interceptor.close()
