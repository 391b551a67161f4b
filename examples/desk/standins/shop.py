"""What the shop's services answer. An order's last digit says what is unusual about it."""

import json
import secrets

HOSTS = ("config.test", "auth.test", "orders.test", "payments.test", "identity.test", "carrier.test")
ORDINARY, GIFT_CARD, LOST_PARCEL, CLOSED_CARD = "0123"
DELIVERY = 495  # cents
SETTINGS = {"model": "desk-model", "queue": "support", "prompt": "You are a shop's support desk. Be brief."}


class Shop:
    def __init__(self):
        self._tokens = set()

    def answer(self, method, host, path, authorization, body):
        """The status and the JSON value that answer a request."""
        route = (method, host, *path.split("/")[1:])
        if route == ("GET", "config.test", "v1", "desk"):
            return 200, SETTINGS
        if route == ("POST", "auth.test", "oauth", "token") and authorization.startswith("Basic "):
            token = secrets.token_urlsafe(32)
            self._tokens.add(token)
            return 200, {"access_token": token, "token_type": "Bearer", "expires_in": 3600}
        if host != "carrier.test" and authorization.removeprefix("Bearer ") not in self._tokens:
            return 401, {"error": "invalid_token"}
        match route:
            case "GET", "orders.test", "orders", order:
                address = None if order.endswith(GIFT_CARD) else {"country": "IE", "city": "Cork"}
                return 200, {"id": order, "total": _total(order), "delivery": DELIVERY, "address": address}
            case "GET", "carrier.test", "parcels", order:
                parcel = {"order": order, "carrier": "Swiftpost", "tracking": f"SP{secrets.token_hex(6)}"}
                if order.endswith(LOST_PARCEL):
                    return 200, {**parcel, "status": "lost", "estimate": None}
                return 200, {**parcel, "status": "in_transit", "estimate": {"days": 2 + secrets.randbelow(4)}}
            case "POST", "orders.test", "cases":  # every session asks the same, and gets a case of its own
                return 201, {"case": f"CASE-{secrets.token_hex(5).upper()}"}
            case "POST", "payments.test", "refunds":
                asked = json.loads(body)
                status = "declined" if asked["order"].endswith(CLOSED_CARD) else "succeeded"
                return 200, {"id": f"re_{secrets.token_hex(8)}", "amount": asked["amount"], "status": status}
            case "POST", "identity.test", "checks":
                return 200, {"verified": True, "document": f"PASSPORT-{secrets.token_hex(4)}"}
        return 404, {"error": "no such route"}


def _total(order):
    return 1500 + sum(order.encode()) * 37 % 9000
