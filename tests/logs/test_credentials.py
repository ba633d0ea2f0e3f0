"""An incident names a new error, and holds neither its credentials nor its parameters."""

import json

import numpy as np
import pytest
from fixtures.make import log_lines

import amiss
from amiss.logs import credentials

LEAKS = [
    "postgresql://shop:SECRET@db:5432/shop",
    "amqp://shop:a;b(SECRET)c,d@queue",
    "redis://:SECRET@cache",
    "with Bearer SECRET",
    "Authorization: Basic SECRET",
    "Cookie: theme=dark; sid=SECRET",
    "password=SECRET",
    "Server=db;Pwd=SECRET;",
    'password="two SECRET words"',
    '{"user": "ann", "client_secret": "SECRET"}',
    "{'apiKey': 'SECRET'}",
    "X-Api-Key: SECRET",
    "aws_secret_access_key=SECRET",
    "https://api.example.org/v1?token=SECRET&page=2",
    "mysql --password SECRET",
    "with password SECRET",
    "the token is 'SECRET'",
    "IDENTIFIED BY 'SECRET'",
    "customer SECRET@example.org",
    "card 4111SECRET1111",
    "ghp_SECRET",
    "sk_live_SECRET",
    "<password>SECRET</password>",
    '<wsse:Password Type="text">two SECRET</wsse:Password>',
    "curl -u bob:SECRET",
    "curl --user 'bob:two SECRET'",
    "mysql -u root -pSECRET shop",
    "redis-cli -h cache -a SECRET",
    "in the command ['dump', '--password', 'SECRET']",
    "password is SECRET",
    "password for user bob: SECRET",
    "auth=Bearer SECRET",
    '{"Authorization": ["Token SECRET"]}',
]


@pytest.fixture(scope="module", params=["plain", "json", "logfmt"])
def told(request):
    """The incident's reason, for a message."""

    def written(line):
        time, level, message = f"{line[:10]}T{line[11:26]}Z", *line[27:].rstrip().split(" ", 1)
        return {
            "plain": line.rstrip(),
            "json": json.dumps({"time": time, "level": level, "msg": message}),
            "logfmt": f"time={time} level={level.lower()} msg={json.dumps(message)}",
        }[request.param]

    def data(lines):
        return [json.loads(written(each)) if request.param == "json" else written(each) for each in lines]

    model = amiss.fit(data(log_lines(np.random.default_rng(0), 0, 500)))
    return lambda message: amiss.incidents(model.check(data([f"2026-03-02 01:00:00.000000 ERROR {message}"])))[
        "reason"
    ].item()


@pytest.mark.parametrize("secret", ["MadeUpSecret", "madeupsecretword"])
@pytest.mark.parametrize("leak", LEAKS)
def test_an_incident_holds_no_secret(told, leak, secret):
    reason = told(f"login failed, {leak.replace('SECRET', secret)}")
    assert "login failed" in reason
    assert secret not in reason


@pytest.mark.parametrize(
    "message",
    [
        "password authentication failed for user",
        "the token has expired",
        "Bearer token is missing",
        "password is incorrect",
        "password is required.",
        "the password was not accepted",
        "password is too short",
        "cannot check the password for user bob: connection refused",
        "Failed password for root from gateway",
        "mysql -u root -p shop",
        "mkdir -p cache; ls -a cache; sort -u names",
    ],
)
def test_plain_words_about_credentials_stay(message):
    assert credentials.masked(message) == message


def test_a_flood_of_a_known_line_holds_no_secret(rng):
    def lines(first, count):
        return [
            each.replace("retrying", "retrying with password=MadeUpSecret") for each in log_lines(rng, first, count)
        ]

    later = lines(3000, 300)
    flood = [f"{later[100][:26]} WARN retrying with password=MadeUpSecret delivery 50"] * 300
    [incident] = amiss.incidents(amiss.fit(lines(0, 3000)).check([*later[:100], *flood, *later[100:]])).itertuples()
    assert "retrying with password=*" in incident.cause
    assert "MadeUpSecret" not in incident.reason


def test_a_key_id_without_digits_is_masked(told):
    assert "MADEUP" not in told("access denied for AKIAMADEUPMADEUPMADE")


def records(lines, **fields):
    """Each field takes its values in turn."""
    return [
        {"time": line[:26], "level": line[27:].split()[0], "msg": line[32:].strip()}
        | {name: values[at % len(values)] for name, values in fields.items()}
        for at, line in enumerate(lines)
    ]


@pytest.mark.parametrize("name", ["auth", "password", "headers.Authorization", "s3_secret"])
def test_a_flood_quotes_no_word_of_a_credential_field(rng, name):
    fields = {name: ["open sesame", "none", "none"]}
    later = log_lines(rng, 3000, 300)
    flood = records([later[100]] * 300, **{name: ["open sesame"]})
    model = amiss.fit(records(log_lines(rng, 0, 3000), **fields))
    result = model.check([*records(later[:100], **fields), *flood, *records(later[100:], **fields)])
    [reason] = amiss.incidents(result)["reason"]
    assert '=*"' in reason
    assert "sesame" not in reason


@pytest.mark.parametrize(
    ("known", "secret"), [([98, 1, 40, 7], 93817264), ([123, 456], 938), (["none"], "open 938 sesame")]
)
def test_a_new_error_quotes_no_value_of_a_credential_field(rng, known, secret):
    model = amiss.fit(records(log_lines(rng, 0, 3000), password=known))
    error = records(["2026-03-02 02:00:00.000000 INFO order 50 stored"], password=[secret], level=["ERROR"])
    plain = records(["2026-03-02 02:00:01.000000 INFO order 50 stored"], password=[secret])
    result = model.check(error + plain)
    reasons = " ".join([*amiss.incidents(result)["reason"], *result["reason"]])
    assert "password" in reasons
    assert not any(each in reasons for each in ("93", "123", "sesame"))
