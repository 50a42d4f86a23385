"""Recognises a secret that nobody declared: by its own shape, or by the name that it stands under."""

import base64
import re
from collections.abc import Iterator
from functools import lru_cache

from .value_index import Found, ValueIndex

CREDENTIAL = "a credential"
MASK = re.compile(r"\[redacted:[0-9a-f]{8}\]")

KEYS = {
    ("sk-",): r"[\w-]{20,}",  # OpenAI, Anthropic and others
    ("sk_live_", "sk_test_", "rk_live_", "rk_test_"): r"\w{12,}",  # Stripe
    ("whsec_",): r"[A-Za-z0-9+/=]{24,}",  # webhook signing secrets
    ("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"): r"\w{30,}",  # GitHub
    ("glpat-", "gldt-", "glrt-", "glptt-"): r"[\w-]{20,}",  # GitLab
    ("xoxa-", "xoxb-", "xoxe-", "xoxp-", "xoxr-", "xoxs-", "xapp-"): r"[\w-]{12,}",  # Slack
    ("hooks.slack.com/services/",): r"T\w+/B\w+/\w{16,}",
    ("AKIA", "ASIA"): r"[A-Z0-9]{16}(?![A-Za-z0-9])",  # AWS
    ("AIza",): r"[\w-]{30,}",  # Google's API keys
    ("ya29.", "GOCSPX-"): r"[\w-][\w.-]{18,}[\w-]",  # Google's OAuth
    ("hf_", "gsk_", "xai-", "pplx-", "r8_"): r"[A-Za-z0-9]{30,}",  # Hugging Face, Groq, xAI, Perplexity, Replicate
    ("lsv2_pt_", "lsv2_sk_"): r"\w{30,}",  # LangSmith
    ("npm_",): r"[A-Za-z0-9]{36,}",
    ("pypi-AgE",): r"[\w-]{50,}",
    ("SG.",): r"[\w-]{20,}\.[\w-]{30,}",  # SendGrid
    ("shpat_", "shpca_", "shppa_", "shpss_"): r"[0-9a-fA-F]{32,}",  # Shopify
    ("sq0atp-", "sq0csp-"): r"[\w-]{22,}",  # Square
    ("dop_v1_", "doo_v1_", "dapi"): r"[0-9a-f]{32,}",  # DigitalOcean, Databricks
    ("hvs.", "dckr_pat_", "lin_api_", "ATATT3"): r"[\w=-]{24,}",  # Vault, Docker, Linear, Atlassian
    ("eyJ",): r"[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}",  # JSON Web Tokens
}
"""The prefixes that issuers give their keys, each with the pattern of what follows."""

# In JSON text, a word that begins a line follows the letter of an escape.
WORD_START = r"(?:(?<![\w-])|(?<=\\[nrt]))"
NUMBER_START = r"(?:(?<![\w.-])|(?<=\\[nrt])|(?<=[A-Za-z]\.))"
GAP = r"[ \u00a0\u202f-]"

ANY_KEY = "|".join(f"(?:{'|'.join(map(re.escape, prefixes))}){rest}" for prefixes, rest in KEYS.items())
CREDENTIALS = re.compile(
    rf"{WORD_START}(?P<key>{ANY_KEY})"
    r"|(?i:bearer) (?P<bearer>(?=[A-Za-z._~+/-]*\d)[\w.~+/-]{16,}=*)"
    r"|(?i:basic) (?P<basic>[A-Za-z0-9+/]{4,}={0,2})"
    r"|(?P<pem>-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----(?:[^-]+|-(?!----))*)"
    r"|://[^\s:/@]{0,64}:(?P<login>[^\s/@]{1,256})@"
)
PARAMETER = re.compile(r"[?&](?P<name>[\w-]{1,64})=(?P<value>[^\s&\"\\]+)")
SOCIAL_SECURITY_NUMBER = re.compile(r"(?:(?<![\w-])|(?<=\\[nrt]))\d{3}-\d{2}-\d{4}(?![\w-])")

ISSUER_OF_16 = r"(?:[3-6]\d{3}|220[0-4]|222[1-9]|22[3-9]\d|2[3-6]\d\d|27[01]\d|2720)"
CARD_LAYOUTS = (
    rf"{ISSUER_OF_16}(?:{GAP}?\d{{4}}){{3}}",
    rf"3[47]\d\d(?:{GAP}?\d{{6}}{GAP}?\d{{5}}|(?:{GAP}\d{{4}}){{2}}{GAP}\d{{3}})",  # American Express
    rf"3(?:0[0-5]|[689]\d)\d{GAP}?\d{{6}}{GAP}?\d{{4}}",  # Diners Club
    rf"[46]\d{{3}}(?:{GAP}\d{{4}}){{3}}{GAP}\d{{3}}|62\d{{17}}",  # 19 digits. Most such unbroken numbers are ids.
)
# They only look ahead, so that a number which fails the checksum hides no card that begins inside it.
CARDS = [re.compile(rf"(?=[2-6]){NUMBER_START}(?=({layout})(?![\w-]))") for layout in CARD_LAYOUTS]
CUT_CARD = re.compile(r"(?<![\w.-])[2-6]\d{3}[ -]\d{4}[\d -]{0,10}\Z")
LONG_NUMBER = re.compile(rf"[0-9](?:[0-9]{{3}}(?:{GAP}?[0-9]){{10}}|[0-9]{{2}}-[0-9]{{2}}-[0-9]{{4}})")

PASSWORD_NAMES = ("password", "passwd", "passphrase", "pass_phrase", "passcode")
SECRET_NAMES = (
    *PASSWORD_NAMES,
    *("password_confirmation", "password_confirm", "secret", "secret_key", "secret_access_key", "api_key"),
    *("private_key", "signing_key", "encryption_key", "account_key", "subscription_key"),
    *("access_token", "refresh_token", "auth_token", "api_token", "session_token", "bearer_token"),
)
"""A name that ends in one of these holds a secret, however its words are joined."""
SECRET_NAME = re.compile(f"(?:{'|'.join(name.replace('_', '_?') for name in SECRET_NAMES)})$")
CODE_NAMES = ("pin", "cvv", "cvc", "cvv2", "otp", "security_code")
"""These hold a secret where they hold digits."""
PLAIN_TOKEN = re.compile(
    r"page|paging|pagination|next|prev|continu|cursor|marker|sync|delta|resum|start|scroll|idempoten|dedup|client|request"
)
"""The words of a `..._token` that marks a place in a list or tells requests apart, and so opens nothing."""
OPAQUE = re.compile(r"(?!0x[0-9a-fA-F]{40}$)\S{16,}")
"""A long word, unless it is the address of a coin, which is also called a token."""
AUTHORIZATION = re.compile(
    r"(?i:basic|bearer|token|digest|negotiate|ntlm|bot|ssws|api-?key|aws4\S+) +(\S{8,}.*)|\S{32,}"
)
NO_SECRET = {"true", "false", "null", "none", "string", "required", "optional", "unset", "hidden", "redacted"}

ASSIGNED = re.compile(
    rf"""{WORD_START}(?P<name>[A-Za-z_-][\w-]{{0,63}})(?:\\*["'])?(?::[ \t]*| ?= ?)(?="""
    r"""(?P<quote>["'])(?P<quoted>(?:(?!(?P=quote))[^\\]|\\.){1,8192})(?P=quote)"""
    r"""|\\"(?P<escaped>[^"\\]{1,8192})\\"|(?P<bare>[^\s"'\\,;&(){}\[\]<>]{1,8192}))"""
)
"""A name with its value, as in JSON text, Python's output, YAML, a header, a form or a file of variables."""
HEADER = re.compile(r"(?i:\b(?P<name>authorization|cookie)): *(?P<value>[^\r\n\"'\\]+)")
TOLD_PASSWORD = re.compile(rf"""(?i:(?:{"|".join(PASSWORD_NAMES)}) (?:is|was|to):? )["'`]?([^\s"'`\\]{{6,256}})""")
PLAIN_WORDS = re.compile(r"[\W_]*[^\W\d]+(?:[.'-][^\W\d]+)*[\W_]*|[\W_]*")

PLACEHOLDER = re.compile(
    r"[<{\[].*|\$\{?[A-Z_]+\}?"
    r"|(?i:(?:\w+[_-])?your[_-].*|.*x{8}|pass|pwd|token|key)|[*.…•]*|[0 -]+"
    r"|sk(?:-[a-z]{1,15}|-\d{1,6}){3,}"
)
"""What instructions write in place of a secret, and the name of a product or a page that only begins as a key does."""

HINTS = ValueIndex(
    [
        *(prefix.lower() for prefixes in KEYS for prefix in prefixes),
        *("bearer ", "basic ", "private key", "://", "pass_phrase", "secret", *PASSWORD_NAMES),
        *(
            name + end
            for name in ("key", "token", "cookie", *CODE_NAMES, "securitycode", "security-code")
            for end in ('"', "'", "\\", ":", "=", " =")
        ),
        *("authorization" + end for end in ('":"', '": "', '":["', '": ["', "'", "\\", ":", "=")),
    ]
)


def may_hold_secret(text: str) -> bool:
    """Whether this module could find anything in a text. Evidence is nearly always clean, and this says so quickly."""
    return HINTS.occurs_in(text.lower()) or bool(LONG_NUMBER.search(text))


def shaped_secrets(text: str) -> Iterator[tuple[Found, str]]:
    """Yields each value whose shape shows it to be a secret, with what it is."""
    for match in CREDENTIALS.finditer(text):
        shape = match.lastgroup or ""
        if shape != "basic" or _is_login(match[shape]):
            yield _found(match, shape), CREDENTIAL
    for match in PARAMETER.finditer(text):
        if SECRET_NAME.search(_words(match["name"])):
            yield _found(match, "value"), CREDENTIAL
    if LONG_NUMBER.search(text):
        cards = (_found(match, 1) for layout in CARDS for match in layout.finditer(text))
        yield from ((card, "a card number") for card in cards if _passes_luhn(card.value))
        yield from ((_found(match, 0), "a social security number") for match in SOCIAL_SECURITY_NUMBER.finditer(text))


def named_secrets(text: str) -> Iterator[Found]:
    """Yields each value that a text introduces as a secret. That is enough to mask it, but not to find a leak."""
    for match in ASSIGNED.finditer(text):
        form = match.lastgroup or ""
        # In a sentence, what follows a colon is as likely to be the next word.
        is_prose = form == "bare" and text[match.start(form) - 1] != "=" and PLAIN_WORDS.fullmatch(match[form])
        if not is_prose and is_secret(match["name"], match[form]):
            yield _found(match, form)
    # A link with a token, such as one to track a parcel or reset a password, is often meant for the user.
    yield from (_found(match, "value") for match in PARAMETER.finditer(text) if match["name"].lower() == "token")
    for match in HEADER.finditer(text):
        if is_secret(match["name"], match["value"]):
            yield _found(match, "value")
    for match in TOLD_PASSWORD.finditer(text):
        password = match[1].rstrip(".,;")
        if not PLAIN_WORDS.fullmatch(password):
            yield Found(match.start(1), match.start(1) + len(password), password)


def is_placeholder(value: str) -> bool:
    """Whether a value in a secret's place or shape plainly is none, as in `api_key=YOUR_API_KEY`."""
    value = value.rstrip(".,;)`'")
    return bool(PLACEHOLDER.fullmatch(value) or SECRET_NAME.fullmatch(_words(value)))


def is_secret(name: object, value: str) -> bool:
    """Whether a field of this name makes its value a secret."""
    words = _words(str(name))
    if SECRET_NAME.search(words):
        return bool(value.strip("*•")) and value.lower() not in NO_SECRET
    last = words.rpartition("_")[2]
    if last in CODE_NAMES or words.endswith("security_code"):
        return value.isdigit()
    if last == "token":
        return not PLAIN_TOKEN.search(words) and bool(OPAQUE.fullmatch(value))
    if last == "authorization":
        return bool(AUTHORIZATION.fullmatch(value))
    return last == "cookie" and "=" in value


def secret_part(value: str) -> str:
    """Returns an `Authorization` header's value without its scheme, and any other value as it is."""
    match = AUTHORIZATION.fullmatch(value)
    return (match and match[1]) or value


@lru_cache(maxsize=4096)
def _words(name: str) -> str:
    """Returns a name in snake case."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", "_", name).lower()


def _found(match: re.Match[str], group: str | int) -> Found:
    return Found(*match.span(group), match[group])


def _is_login(encoded: str) -> bool:
    """Whether a word is `name:password` in Base64, unlike the one in "basic economy"."""
    try:
        login = base64.b64decode(encoded + "==").decode()
    except ValueError:
        return False
    is_word = encoded.isalpha() and encoded[1:].islower()
    return ":" in login and login.isprintable() and not is_word


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0
