"""Which headers count, which are noise, and which values an SDK makes up. Names are lower-case globs.

The families come from botocore's service models and from the Azure, Google, Stripe, OpenAI and Anthropic SDKs. A header
that is in no list here is compared too, and a difference in it is a warning.
"""

from samerun_cassettes.defaults.table import MadeUp

FAMILIES = (
    *("host", "accept", "if-*", "prefer", "content-range", "x-http-method-override"),
    *(
        "anthropic-*",
        "openai-*",
        "stripe-*",
        "x-ms-*",
        "x-goog-*",
        "x-upload-*",
        "x-vertex-ai-*",
        "x-amz-*",
        "x-amzn-*",
    ),
    # AWS's services take these outside their own families.
    *("allow-revert", "graphidentifier", "inputsource", "instance-id", "latest-version-number", "versionlabel"),
    *("match-for-version-type", "response-content-type", "responsecontenttype", "staging", "uniqueids"),
)

# Members that follow the machine's credentials or the SDK's settings. A difference in one is only a warning.
LOOSE_MEMBERS = ("x-goog-user-project", "x-amz-checksum-mode", "x-amzn-query-mode", "anthropic-worker-id")

# What an SDK adds to every request, and so a hand-written call may leave out.
IMPLIED = ("accept", "content-type", "stripe-version", "x-ms-version", "x-goog-api-version", "mcp-protocol-version")

NOISE = (
    # The connection and the framing.
    *("connection", "keep-alive", "proxy-connection", "te", "trailer", "transfer-encoding", "expect", "priority"),
    *("upgrade", "http2-settings", "accept-encoding", "content-encoding", "content-length", "via", "forwarded"),
    *("x-forwarded-for", "x-real-ip", "sec-websocket-key", "sec-websocket-version", "sec-websocket-extensions"),
    *("grpc-accept-encoding", "grpc-encoding", "grpc-timeout", "grpc-previous-rpc-attempts"),
    # The client and its machine.
    *("*user-agent", "x-ms-useragent", "x-stainless-*", "x-goog-api-client", "x-stripe-client-*", "sec-ch-ua*"),
    *("x-client-sku", "x-client-ver", "x-client-os", "x-client-cpu", "x-client-*-telemetry", "x-ms-lib-capability"),
    "x-server-timeout",
    # The time, and the ids of a request, an attempt or a trace.
    *("date", "x-amz-date", "x-ms-date", "x-goog-date", "amz-sdk-invocation-id", "amz-sdk-request"),
    *("request-id", "x-request-id", "*client-request-id", "x-correlation-id", "x-ms-correlation-request-id"),
    *("*idempotency-key", "x-goog-gcs-idempotency-token", "repeatability-request-id", "repeatability-first-sent"),
    *("client-token", "x-client-token", "x-amz-client-token", "x-amzn-client-token", "x-ms-activity-id"),
    *("traceparent", "tracestate", "baggage", "b3", "x-b3-*", "sentry-trace", "x-datadog-*", "uber-trace-id"),
    *("x-amzn-trace-id", "x-cloud-trace-context", "grpc-trace-bin", "langsmith-trace", "newrelic", "samerun-*"),
    # What follows from the body, which counts itself. A rule for the body would be of no use if these counted.
    *("content-md5", "content-digest", "repr-digest", "digest", "x-goog-hash", "x-goog-content-sha256"),
    *("x-amz-content-sha256", "x-amz-sha256-tree-hash", "x-amz-decoded-content-length", "x-amz-trailer"),
    *("x-amz-checksum", "x-amz-checksum-crc*", "x-amz-checksum-sha*", "x-amz-checksum-md5", "x-amz-checksum-xxhash*"),
    *("x-amz-sdk-checksum-algorithm", "x-ms-content-crc64", "x-ms-content-sha256", "x-ms-blob-content-md5"),
    # What follows from a credential.
    *("x-amz-*-customer-key-md5", "x-ms-*encryption-key-sha256", "x-goog-*encryption-key-sha256"),
    *("x-amz-region-set", "x-allowed-locations", "x-anchormailbox", "dpop"),
)

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"

MADE_UP_HEADERS = (
    MadeUp("x-ms-proposed-lease-id", _UUID),
    MadeUp("x-amzn-bedrock-agentcore-runtime-session-id", _UUID),
)

# With the first release's four names, these are the members that botocore's models mark as `idempotencyToken`. Where
# other operations use the name to say which thing is meant, the operations are given.
AWS_MADE_UP_FIELDS = (
    MadeUp("rolesessionname", r"(?:botocore-session|aws-sdk-js(?:-session)?|aws-sdk-java|aws-go-sdk)-\d+"),
    *[MadeUp(name, _UUID) for name in ("client-token", "clienttokenid", "profiletoken", "updaterrequestid")],
    *[MadeUp(name, _UUID) for name in ("executetoken", "provisiontoken", "terminatetoken")],
    MadeUp("updatetoken", _UUID, "UpdateProvisionedProduct"),
    *[MadeUp(name, _UUID) for name in ("clienttoken", "clientrequesttoken")],  # for S3 Control, whose bodies are XML
    MadeUp("creatorrequestid", _UUID),
    MadeUp("creationtoken", _UUID, "POST .*"),
    MadeUp("callerreference", _UUID),
    MadeUp("associatedresourcename", _UUID, "POST .*/(?:dis)?associate"),
    MadeUp("operationid", _UUID, "(?:Create|Delete|Update)StackInstances|(?:ImportStacksTo|Update)StackSet|Detect.*"),
    MadeUp("requestid", _UUID, "POST /(?:prod/.*|configuration|run(?:Batch|Cache|Group)?|workflow(?:/[^/]+/version)?)"),
)
