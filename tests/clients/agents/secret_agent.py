"""Gives a marker to the credentials that each SDK takes. The markers start with the first argument."""

import base64
import hashlib
import json
import os
import sys
from itertools import count

NUMBERS = count()
SAID = [{"role": "user", "content": "Was order 1042 refunded?"}]


def marker():
    """In no well-known form, and never the same twice, so that only its own position can give it away."""
    return sys.argv[1] + hashlib.sha256(f"{sys.argv[1]}{next(NUMBERS)}".encode()).hexdigest()[:24]


def aws():
    import boto3

    session = boto3.Session("AKIAFAKEFAKEFAKEFAKE", marker(), marker(), region_name="us-east-1")

    def client(name):
        return session.client(name, endpoint_url=f"https://{name}.aws.test")

    client("sts").assume_role_with_web_identity(RoleArn="r" * 20, RoleSessionName="desk", WebIdentityToken=marker())
    client("sso").get_role_credentials(roleName="desk", accountId="1", accessToken=marker())
    secrets = client("secretsmanager")
    secrets.put_secret_value(SecretId="desk", SecretString=marker())
    secret = secrets.get_secret_value(SecretId="desk")
    print(json.loads(secret["SecretString"])["host"], type(secret["SecretBinary"]))


def azure():
    from azure.identity import ClientAssertionCredential, ClientSecretCredential
    from azure.storage.blob import BlobClient, CustomerProvidedEncryptionKey

    login = {"authority": "login.azure.test", "disable_instance_discovery": True}
    key = CustomerProvidedEncryptionKey(marker(), marker())
    for credential in (
        ClientSecretCredential("tenant", "client", marker(), **login),
        ClientAssertionCredential("tenant", "client", marker, **login),
        {"account_name": "desk", "account_key": base64.b64encode(marker().encode()).decode()},
        f"sv=2024-01-01&sp=w&sig={marker()}",
    ):
        blob = BlobClient("https://desk.blob.azure.test", "scans", "a.png", credential=credential)
        blob.upload_blob(b"ab", cpk=key)
    blob.upload_blob_from_url("https://old.blob.azure.test/a", source_authorization=f"Bearer {marker()}")


def google():
    from google import genai
    from google.auth import identity_pool, jwt
    from google.auth.transport.requests import Request
    from google.oauth2 import _client
    from google.oauth2.credentials import Credentials

    Credentials(
        None, marker(), token_uri="https://oauth2.google.test/token", client_id="client", client_secret=marker()
    ).refresh(Request())

    class Supplier(identity_pool.SubjectTokenSupplier):
        def get_subject_token(self, context, request):
            return marker()

    identity_pool.Credentials(
        "pool", "jwt", token_url="https://sts.google.test/token", subject_token_supplier=Supplier()
    ).refresh(Request())
    token, expiry, _ = _client.id_token_jwt_grant(Request(), "https://oauth2.google.test/id", marker())
    print(jwt.decode(token, verify=False)["email"], expiry.year)
    model = genai.Client(api_key=marker(), http_options={"base_url": "https://gemini.google.test"})
    model.models.generate_content(model="gemini", contents=SAID[0]["content"])


def stripe():
    import stripe

    stripe.ca_bundle_path = os.environ["SSL_CERT_FILE"]
    client = stripe.StripeClient(marker(), base_addresses={"api": "https://api.stripe.test"})
    client.v1.setup_intents.retrieve("seti_1", {"client_secret": marker()})
    client.v1.terminal.configurations.create({"wifi": {"personal_psk": {"ssid": "shop", "password": marker()}}})


def openai():
    import openai

    client = openai.OpenAI(api_key=marker(), base_url="https://api.openai.test/v1")
    tool = {"type": "mcp", "server_label": "desk", "authorization": marker(), "headers": {"X-Desk-Key": marker()}}
    policy = {"type": "allowlist", "domain_secrets": [{"domain": "a.test", "name": "A", "value": marker()}]}
    client.responses.create(model="gpt", input="hi", tools=[tool])
    client.containers.create(name="desk", network_policy=policy)


def anthropic():
    import anthropic

    client = anthropic.Anthropic(api_key=marker(), base_url="https://api.anthropic.test")
    server = {"type": "url", "name": "desk", "url": "https://mcp.test", "authorization_token": marker()}
    client.beta.messages.create(model="claude", max_tokens=9, messages=SAID, mcp_servers=[server])


for use in (aws, azure, google, stripe, openai, anthropic):
    use()
