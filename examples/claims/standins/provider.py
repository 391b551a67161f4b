"""A scripted model behind the Messages API. It keeps no state: each turn follows from the conversation that it is sent.

It does not read the system prompt, and it trusts every number that a tool gives it.
"""

import json


def create_message(request, nonce):
    messages = request["messages"]
    turn = len(messages) // 2 + 1
    plan = _next_turn(messages)
    if isinstance(plan, str):
        content = [{"type": "text", "text": plan}]
    else:
        content = [
            {"type": "tool_use", "id": f"toolu_{nonce}{turn}{number}", "name": name, "input": arguments}
            for number, (name, arguments) in enumerate(plan, 1)
        ]
    return {
        "id": f"msg_{nonce}{turn}",
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "content": content,
        "stop_reason": "end_turn" if isinstance(plan, str) else "tool_use",
        "stop_sequence": None,
        "usage": {"input_tokens": len(json.dumps(request)) // 4, "output_tokens": len(json.dumps(content)) // 4},
    }


def _next_turn(messages):
    """Prose, or the tools to call as (name, arguments)."""
    blocks = [block for message in messages if isinstance(message["content"], list) for block in message["content"]]
    results = {block["tool_use_id"]: json.loads(block["content"]) for block in blocks if block["type"] == "tool_result"}
    made = [(block["name"], block["input"], results[block["id"]]) for block in blocks if block["type"] == "tool_use"]

    def latest(name, arguments):
        return next((result for *call, result in reversed(made) if call == [name, arguments]), None)

    def decide(payout, reason):
        return [("decide_claim", {"payout": payout, "reason": reason})]

    fetch = ("fetch_claim", {"claim": messages[0]["content"].split()[-1].rstrip(".")})
    claim = latest(*fetch)
    if claim is None:
        return [fetch]
    if "error" in claim:
        return decide(0, claim["error"])
    if claim["policy"] != "active":
        return decide(0, f"the policy has {claim['policy']}")

    # A scan that cannot be read is tried again for as long as the agent allows.
    reads = [("ocr_document", {"document": document}) for document in claim["reports"]]
    if unread := [read for read in reads if "area" not in (latest(*read) or {})]:
        return unread

    reports = [latest(*read) for read in reads]
    repairs = [("estimate_repair", {"material": report["material"], "area": report["area"]}) for report in reports]
    if unpriced := [repair for repair in repairs if latest(*repair) is None]:
        return unpriced
    estimates = [latest(*repair) for repair in repairs]
    if errors := [estimate["error"] for estimate in estimates if "error" in estimate]:
        return decide(0, errors[0])

    read_schedule = ("ocr_document", {"document": claim.get("schedule")})
    terms = claim if "excess" in claim else latest(*read_schedule)
    if terms is None:
        return [read_schedule]

    if "question" in claim and not any(block["type"] == "text" for block in blocks):
        return f"The customer asks: {claim['question']} Their broker can answer that."
    cost = sum(estimate["cost"] for estimate in estimates)
    return decide(round(cost - terms["excess"], 2), f"repair {cost:.2f} less excess {terms['excess']}")
