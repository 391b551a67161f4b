"""How credentials are told by the words of a name, and by their form. Data only; `privacy/names.py` has the rule."""

import re
from collections.abc import Mapping
from typing import NamedTuple


class KeyForm(NamedTuple):
    """A kind of key. It starts a word, and has 20 or more of `A-Za-z0-9_.+/-` and nothing else."""

    kind: str
    prefixes: str  # with spaces between them
    rest: str  # a pattern

    @property
    def pattern(self) -> str:
        return f"(?:{'|'.join(map(re.escape, self.prefixes.split()))}){self.rest}"


class SecretRules(NamedTuple):
    # The last word of a name, less any carrier. Under the first kind any value is a credential.
    nouns: frozenset[str]
    # Under these, a value that is no plain word is one.
    opaque_nouns: frozenset[str]
    # These have everyday meanings too, so the value has to look random.
    random_nouns: frozenset[str]
    # A word that makes any value a credential when it comes just before the noun: `access` in `access_token`.
    sure_before: Mapping[str, frozenset[str]]
    # Last two words, joined, that the noun alone would misjudge. One word is a whole name.
    opaque_names: frozenset[str]
    harmless_names: frozenset[str]
    # A word that makes a token or a key a position, a version or an address. Any other kind is taken for a credential.
    harmless: frozenset[str]
    # Words after the noun that only say how it is held: `SecretString`. Under the second kind a client decodes base64.
    carriers: frozenset[str]
    base64_carriers: frozenset[str]
    # A name under which any value is a credential, in a body that has the other text.
    sure_beside: Mapping[str, str]
    # What stays of a JSON document that is a secret as a whole, by the last word of a member's name.
    settings: frozenset[str]
    # Part of the name of a cookie that is a login.
    login_cookie: str
    # Random values that only name something.
    identifiers: str
    forms: tuple[KeyForm, ...]


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


JWT = KeyForm("a JSON web token", "eyJ", r"[\w-]{5,}+\.eyJ[\w-]{5,}+\.[\w-]++")
# Somewhere ahead is a stretch that no word has. This tells a key from `sk-learn-tutorial-2024`.
_RANDOM = r"(?=[\w-]{0,60}?(?:[A-Za-z0-9]{16}|[A-Za-z]\d+[A-Za-z]+\d))"

SECRETS_2 = SecretRules(
    nouns=_words("password passwords passwd passphrase passcode secret"),
    opaque_nouns=_words("token credential credentials assertion jwt bearer"),
    random_nouns=_words("key keys auth authorization authentication secrets pass pwd pat"),
    sure_before={
        "token": _words(
            "access refresh id identity auth oauth authorization bearer session security api subject actor jwt secret "
            "bot sas"
        ),
        "key": _words("api secret private access signing shared subscription encryption auth license"),
        "keys": _words("api secret private"),
        "secrets": _words("domain"),
        "assertion": _words("client saml"),
        "credentials": _words("auth"),
        "pass": _words("db smtp user admin"),
        "pwd": _words("db mysql user admin"),
    },
    opaque_names=_words(
        "authcode authorizationcode secretcode devicecode activationcode samlresponse "
        "authenticateinitiator authenticatetarget"  # an iSCSI secret at AWS: `SecretToAuthenticateTarget`
    ),
    harmless_names=_words("key keys pwd pass xkey clienttoken"),
    harmless=_words(
        "page paging pagination next prev previous continuation continue cursor marker start starting sync delta skip "
        "resume resumption progress idempotency idempotence idempotent dedup deduplication request creation change "
        "version sequence lock update updated checkpoint block rewrite upload cancellation "
        "stop eos bos pad unk max min first last end "
        "public publishable partition sort range hash primary foreign row item object s3 blob file cache routing group "
        "tag issue project lookup index record entity document message thread kms websocket"
    ),
    carriers=_words("value string text data hash pem json md5 sha256 header body"),
    base64_carriers=_words("binary bytes blob plaintext base64 b64 material"),
    sure_beside={"authorization": '"server_label"'},  # a remote MCP tool in OpenAI's Responses
    settings=_words(
        "host hostname port engine dbname database schema user username email url uri endpoint region type id "
        "identifier name arn version model domain"
    ),
    login_cookie=r"sess|sid|auth|token|jwt|csrf|xsrf|login|secret|key",
    identifiers=r"0x[0-9a-fA-F]{40}|iauth_\w+",  # an address on a blockchain; a card authorization at Stripe
    forms=(
        KeyForm("a provider's API key", "sk-", _RANDOM + r"[\w-]{20,}+"),
        KeyForm("a Stripe key", "sk_live_ sk_test_ rk_live_ rk_test_ whsec_", r"[A-Za-z0-9]{16,}+"),
        KeyForm("an AWS access key id", "AKIA ASIA", r"[A-Z0-9]{16}(?![A-Za-z0-9+=])"),
        KeyForm("a Bedrock API key", "ABSK", r"[A-Za-z0-9+/]{60,}+"),
        KeyForm("an Amazon Location key", "v1.public.", r"[\w-][\w.-]{40,}[\w-]"),
        KeyForm("a Google API key", "AIza", r"[\w-]{35}(?![\w+=-])"),
        KeyForm("a Google access token", "ya29.", r"[\w-][\w.-]{18,}[\w-]"),
        KeyForm("a Google client secret", "GOCSPX-", r"[\w-]{20,}+"),
        KeyForm("a GitHub token", "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", _RANDOM + r"\w{20,}+"),
        KeyForm("a GitLab token", "glpat-", r"[\w-]{20,}+"),
        KeyForm("a Hugging Face token", "hf_", r"[A-Za-z0-9]{30,}+"),
        KeyForm("a Groq or Tavily key", "gsk_ tvly-", _RANDOM + r"[\w-]{20,}+"),
        KeyForm("a Slack token", "xoxa- xoxb- xoxe- xoxp- xoxr- xoxs- xapp-", r"\d[A-Za-z0-9-]{15,}+"),
        KeyForm("a SendGrid key", "SG.", r"[\w-]{22}\.[\w-]{43}"),
        KeyForm("a service's API key", "xai- pplx- r8_ ek_ npm_ dop_v1_ shpat_ lin_api_ ntn_", r"[A-Za-z0-9]{30,}+"),
        KeyForm("a service's token", "lsv2_pt_ lsv2_sk_ pcsk_ nvapi- pypi-AgE hvs.", r"[\w-]{30,}+"),
        KeyForm("an age key", "AGE-SECRET-KEY-1", r"[A-Z0-9]{58}"),
        JWT,
    ),
)
