"""Mask the passwords, tokens and keys in a line of a log, so that a reason can be sent to others."""

import re

MASK = "*"
_NAME = (
    r"(?i:pass(?:word|wd|phrase|code)?|pwd|secret|token|credentials?|signature|session(?:[_-]?id)?|auth"
    r"|(?:api|access|private|secret|account|signing|license)[ _-]?key|[_-]key)"
)
_QUOTED = r"""\\?"[^"]{0,300}+"?|'[^']{0,300}+'?"""
_VALUE = rf"(?:{_QUOTED}|\S++)"

# In each pattern, the first group stays and the rest is the secret.
SECRETS = [
    re.compile(pattern)
    for pattern in (
        r"(://)\S{1,300}(?=@)",  # postgresql://user:password@host
        r"""((?i:authorization|cookie)\\?["']?[:=] ?)[^"'\n]++""",  # a header, which may hold spaces
        r"(\b(?:Bearer|bearer|Basic|Digest) )(?![a-z]{1,12}\b(?![-_.]\w))\S++",  # but not "Bearer token is missing"
        rf"""({_NAME}\\?["']? ?(?:=>|[:=]) ?){_VALUE}""",  # password=x, "token": "x"
        rf"((?:--|\b(?i:with|using) ){_NAME} |(?i:identified by) ){_VALUE}",  # --password x
        rf"({_NAME} (?:is |was )?)(?:{_QUOTED}|(?![a-z]++[.,:;)]?(?:\s|$))\S++)",  # any word but a plain one
    )
]


def masked(text: str) -> str:
    """The text with a star for each credential.

    >>> masked("cannot reach postgresql://shop:hunter@db with api_key=abc")
    'cannot reach postgresql://*@db with api_key=*'
    """
    for pattern in SECRETS:
        text = pattern.sub(rf"\1{MASK}", text)
    return text
