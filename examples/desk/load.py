"""The desk's customers, who all talk at once. Some have an order that meets one of its three bugs."""

import asyncio
from dataclasses import dataclass, field

import httpx

from .standins import shop

TRACK, REFUND, VERIFY = "Where is my parcel?", "I would like a refund.", "I am locked out of my account."
BUGS = {
    "500": (shop.GIFT_CARD, REFUND),
    "stream-error": (shop.LOST_PARCEL, TRACK),
    "wrong-answer": (shop.CLOSED_CARD, REFUND),
}
COMPLAINT = {"complaint": "refund-never-came"}
TOO_LITTLE = {"complaint": "refund-too-small"}


@dataclass
class Session:
    """`turns` are (order, message), and the last one meets `bug`, if there is one. `talk` fills in `answers`."""

    id: str
    turns: list
    bug: str | None = None
    answers: list = field(default_factory=list)

    @property
    def order(self):
        return self.turns[-1][0]

    @property
    def run(self):
        return self.answers[-1].headers["x-samerun-run"]

    @property
    def seen(self):
        """How the last turn went, as the customer finds out."""
        answer = self.answers[-1]
        if answer.status_code != 200:
            return str(answer.status_code)
        if "event: error" in answer.text:
            return "stream-error"
        if "refunded" in answer.text and self.order.endswith(shop.CLOSED_CARD):
            return "wrong-answer"
        return None


def plan(count, *, identity_checks):
    """15% of the sessions go wrong, and at least three. The bugs alternate, and every other is on a second turn."""
    bad = max(3, count * 15 // 100)
    bugs = {index * count // bad: index for index in range(bad)}
    questions = (TRACK, VERIFY if identity_checks else TRACK, REFUND, TRACK, REFUND)
    sessions = []
    for number in range(count):
        first, last = f"ORD-{1000 + number}1", f"ORD-{1000 + number}2"
        if number in bugs:
            bug = list(BUGS)[bugs[number] % 3]
            digit, message = BUGS[bug]
            has_two_turns = bugs[number] % 2 == 0
        else:
            bug, digit, message = None, shop.ORDINARY, questions[number % 5]
            has_two_turns = number % 3 == 0
        earlier = [(first + shop.ORDINARY, TRACK)] if has_two_turns else []
        sessions.append(Session(f"chat-{1000 + number}", [*earlier, (last + digit, message)], bug))
    return sessions


async def talk(sessions, url):
    async def converse(session):
        for order, message in session.turns:
            turn = {"session_id": session.id, "order_id": order, "message": message}
            session.answers.append(await client.post(f"{url}/chat", json=turn))

    # Customers share no connection.
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
    async with httpx.AsyncClient(limits=limits, timeout=300, trust_env=False) as client:
        await asyncio.gather(*map(converse, sessions))


def short_refund():
    """A refund that goes through, without the delivery charge."""
    return Session("chat-9000", [("ORD-9000" + shop.ORDINARY, REFUND)])


def complain(session, recorder, labels=COMPLAINT):
    """Reports a run that looked well at the time, by the id that came with its answer."""
    report = {"failed": True, "labels": labels}
    return httpx.post(f"{recorder}/runs/{session.run}/end", json=report, timeout=60, trust_env=False).raise_for_status()
