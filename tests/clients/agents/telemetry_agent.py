"""Calls one tool, and reports to PostHog, Langfuse and Sentry at their own addresses. Prints what any of them logs."""

import logging
import sys

import genai_prices
import posthog
import requests
import sentry_sdk
from langfuse import Langfuse

logging.basicConfig(level=logging.WARNING, stream=sys.stdout)
sentry_log = logging.getLogger("sentry_sdk.errors")
sentry_log.filters.clear()  # it is silent otherwise
sentry_log.setLevel(logging.WARNING)

sentry_sdk.init("https://fake@o1.ingest.us.sentry.io/42", default_integrations=False)
analytics = posthog.Posthog("phc_fake", on_error=lambda error, batch: print("PostHog failed:", error))
langfuse = Langfuse(public_key="pk-lf-fake", secret_key="sk-lf-fake")

if sys.argv[1] == "fresh-prices":
    genai_prices.UpdatePrices().fetch()
with langfuse.start_as_current_observation(name="work") as span:
    print(requests.get("https://tool.test/work").status_code)
    span.score(name="quality", value=1)
analytics.capture("worked", distinct_id="user-1")
sentry_sdk.capture_message("it went wrong")

analytics.shutdown()
langfuse.shutdown()
sentry_sdk.flush(30)
