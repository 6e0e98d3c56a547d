import base64
import string
from random import Random

import pytest

from flawbench.documents.screening import SECRET, contains_secret, get_content_skip_reason

HEX = "9f8a" + "7b6c5d4e3f2a1b" * 2


@pytest.mark.parametrize(
    "text",
    [
        '"postgres://admin:Xk39fj2L' + 'q88zPw@db/x"',
        f'{{"api_key": "{HEX}"}}',
        f'API_KEY: str = "{HEX}"',
        f"env['TOKEN'] = '{HEX}'",
        f'apiKey := "{HEX}"',
    ],
)
def test_secret_is_detected_in_each_assignment_syntax(text):
    assert contains_secret(text.encode())


@pytest.mark.parametrize(
    "text",
    [
        *(
            f"db://user:{word}@host/x"
            for word in ("password", "password1", "${DB_PW_2024}", "{secret}", "a%20long%20one")
        ),
        "https://example.com:8080/users/@me",
        f'{{"sha256": "{HEX}"}}',
        f'token: str = name\nchecksum = "{HEX}"',
    ],
)
def test_placeholder_and_checksum_are_not_secrets(text):
    assert not contains_secret(text.encode())


def make_token(length, alphabet=string.ascii_letters + string.digits):
    return "".join(Random(length).choices(alphabet, k=length))


def encode_segment(text):
    return base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")


JWT = ".".join([*map(encode_segment, ['{"alg":"HS256","typ":"JWT"}', '{"sub":"1","iat":1516239022}']), make_token(43)])


@pytest.mark.parametrize(
    "text",
    [
        f'client(aws_secret_access_key="{make_token(40)}")',
        f'"AccountName=acme;AccountKey={make_token(86)}==;"',
        f'headers = {{"Authorization": "Bearer {JWT}"}}',
        f"The session was {JWT} then.",
        f'"https://hooks.slack.com/services/T0AB12CD3/B0AB12CD3EF/{make_token(24)}"',
        f'"https://discord.com/api/webhooks/{make_token(18, string.digits)}/{make_token(68)}"',
        f'os.getenv("STRIPE_KEY", "{HEX}")',
        f'process.env.API_TOKEN || "{HEX}"',
        f"Run it with shpat_{make_token(32, '0123456789abcdef')} today.",
        'DB_PASSWORD="Tr0ub4dor&3"',
        'DB_PASSWORD = "SuperSecret123!"',
        'DB_PASSWORD = "correct-horse-battery"',
        "export DB_PASS=hunter2hunter",
    ],
    ids=lambda text: text[:20],
)
def test_source_with_credential_is_refused(text):
    assert get_content_skip_reason("config.py", text.encode(), is_explicit=True) == SECRET


@pytest.mark.parametrize(
    "text",
    [
        'DB_PASSWORD = os.environ["DB_PASSWORD"]',
        'DB_PASSWORD = "${DB_PASSWORD}"',
        'DB_PASSWORD = "changeme123"',
        'ERROR_BAD_PASSWORD = "invalid_password"',
        "auth: { password: 's00pers3cret' }",
        "connect(password=password_v2)",
    ],
)
def test_reference_or_example_password_is_not_a_secret(text):
    assert not contains_secret(text.encode())
