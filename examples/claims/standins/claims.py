"""The invented claims and their scanned documents: the incident, and forty more drawn from a fixed seed."""

import random

INCIDENT = "CLM-91077"
RATES = {"shingle": 4.35, "drywall": 2.8, "carpet": 3.15, "hardwood": 9.6, "tile": 7.25, "siding": 5.5}

# Each kind takes the agent down another path. Claim CLM-100NN is of kind KINDS[(NN - 1) % 20].
KINDS = (
    *("simple", "schedule", "two-reports", "question", "involved", "blank-scan", "lapsed", "unknown", "smudged"),
    *("simple", "no-rate", "simple", "two-reports", "question", "simple", "schedule", "lapsed", "simple"),
    *("two-reports", "simple"),
)
GENERATED = {f"CLM-{10001 + number}": KINDS[number % len(KINDS)] for number in range(40)}

_PERILS = ("hail", "burst pipe", "kitchen fire", "fallen tree", "flood", "wind", "break-in")
_QUESTIONS = ("Can I use my own builder?", "Will my premium go up?", "How soon can work start?")

CLAIMS = {
    INCIDENT: {
        "id": INCIDENT,
        "peril": "hail",
        "policy": "active",
        "reports": ["DOC-91077-1"],
        "schedule": "DOC-91077-S",
    }
}
SCANS = {
    "DOC-91077-1": {"material": "shingle", "area": 2050, "confidence": 0.97},
    "DOC-91077-S": {"excess": 2500, "confidence": 0.99},
}
# Until it is redeployed, the OCR service loses the last digit of the area on these.
SMUDGED = {"DOC-91077-1": 0.38}


def _invent(claim_id, kind):
    # Only random() is promised to give the same sequence in every Python.
    draw = random.Random(claim_id).random

    def pick(choices):
        return choices[int(draw() * len(choices))]

    def scan(suffix, **fields):
        document = f"DOC-{claim_id.removeprefix('CLM-')}-{suffix}"
        SCANS[document] = {**fields, "confidence": pick(range(80, 100)) / 100} if fields else {}
        return document

    def report(number):
        if kind == "blank-scan":
            return scan(number)
        material = "thatch" if kind == "no-rate" else pick(list(RATES))
        return scan(number, material=material, area=pick(range(400, 1000)))

    claim = {"id": claim_id, "peril": pick(_PERILS), "policy": "lapsed" if kind == "lapsed" else "active"}
    claim["reports"] = [report(1), report(2)] if kind in ("two-reports", "involved") else [report(1)]
    excess = 1000 if kind == "smudged" else pick((250, 500, 750, 1000))
    if kind in ("schedule", "involved"):
        claim["schedule"] = scan("S", excess=excess)
    else:
        claim["excess"] = excess
    if kind in ("question", "involved"):
        claim["question"] = pick(_QUESTIONS)
    if kind == "smudged":
        SMUDGED[claim["reports"][0]] = pick(range(30, 50)) / 100
    return claim


CLAIMS.update({claim_id: _invent(claim_id, kind) for claim_id, kind in GENERATED.items() if kind != "unknown"})
