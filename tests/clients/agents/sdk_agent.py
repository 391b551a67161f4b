"""Ordinary calls through the AWS, Azure, Google, Stripe, OpenAI and Anthropic SDKs, each with its default settings."""

import io
import os

IMAGE = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
SAID = [{"role": "user", "content": "Was order 1042 refunded?"}]


def aws():
    import boto3

    session = boto3.Session("AKIAFAKEFAKEFAKEFAKE", "fake-secret-of-aws", region_name="us-east-1")

    def client(name):
        return session.client(name, endpoint_url=f"https://{name}.aws.test")

    s3 = client("s3")
    s3.put_object(Bucket="scans", Key="a.png", Body=IMAGE, Metadata={"claim": "7"}, ContentType="image/png")
    s3.get_object(Bucket="scans", Key="a.png", Range="bytes=0-1", IfMatch='"one"', VersionId="3")["Body"].read()
    s3.copy_object(Bucket="scans", Key="b.png", CopySource="scans/a.png")
    client("sts").assume_role(RoleArn="arn:aws:iam::123456789012:role/desk", RoleSessionName=_session_name(session))
    client("bedrock-runtime").invoke_model(
        modelId="titan", body=b'{"inputText": "hi"}', guardrailIdentifier="strict", guardrailVersion="1"
    )
    client("efs").create_file_system(Encrypted=True)
    client("secretsmanager").rotate_secret(SecretId="desk")
    client("servicediscovery").create_http_namespace(Name="desk")
    client("dsql").delete_cluster(identifier="a" * 26)
    client("mediapackagev2").create_channel_group(ChannelGroupName="desk")
    client("bedrock-agentcore").invoke_agent_runtime(agentRuntimeArn="desk", payload=b'{"ask": 1}')


def _session_name(session):
    from botocore.credentials import AssumeRoleCredentialFetcher

    return AssumeRoleCredentialFetcher(session.client, None, "role")._role_session_name


def azure():
    from azure.identity import ClientSecretCredential
    from azure.storage.blob import BlobClient

    credential = ClientSecretCredential(
        "tenant", "client", "fake-secret-of-azure", authority="login.azure.test", disable_instance_discovery=True
    )
    blob = BlobClient("https://desk.blob.azure.test", "scans", "a.png", credential=credential)
    blob.upload_blob(IMAGE, metadata={"claim": "7"})
    blob.download_blob(offset=0, length=2).readall()
    blob.acquire_lease(15).release()


def google():
    from google import genai
    from google.auth.transport.requests import Request
    from google.cloud import storage
    from google.oauth2.credentials import Credentials

    credentials = Credentials(
        None,
        refresh_token="fake-refresh-of-google",
        token_uri="https://oauth2.google.test/token",
        client_id="client",
        client_secret="fake-secret-of-google",
    )
    credentials.refresh(Request())  # or a background thread of the client races this one for the token
    client = storage.Client("desk", credentials, client_options={"api_endpoint": "https://storage.google.test"})
    blob = client.bucket("scans").blob("a.png")
    blob.upload_from_string(IMAGE, "image/png", checksum=None, if_generation_match=0)
    blob.download_as_bytes(start=0, end=1, checksum=None)
    model = genai.Client(api_key="fake-key-of-google", http_options={"base_url": "https://gemini.google.test"})
    model.models.generate_content(model="gemini", contents=SAID[0]["content"])


def stripe():
    import stripe

    addresses = {"api": "https://api.stripe.test", "files": "https://files.stripe.test"}
    stripe.ca_bundle_path = os.environ["SSL_CERT_FILE"]
    client = stripe.StripeClient("sk_test_fake", stripe_account="acct_1", base_addresses=addresses)
    client.v1.refunds.create({"charge": "ch_1", "amount": 40})
    client.v1.refunds.list({"limit": 3})
    client.v1.files.create({"purpose": "dispute_evidence", "file": io.BytesIO(IMAGE)})


def openai():
    import openai

    client = openai.OpenAI(api_key="fake-key-of-openai", base_url="https://api.openai.test/v1", project="desk")
    client.chat.completions.create(model="gpt", messages=SAID, temperature=0.5)
    client.files.create(file=("a.png", IMAGE), purpose="vision")


def anthropic():
    import anthropic

    client = anthropic.Anthropic(api_key="fake-key-of-anthropic", base_url="https://api.anthropic.test")
    client.beta.messages.create(model="claude", max_tokens=9, messages=SAID, betas=["files-api-2025-04-14"])


for use in (aws, azure, google, stripe, openai, anthropic):
    use()
    print(use.__name__)
