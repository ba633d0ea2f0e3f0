"""Mask the passwords, tokens and keys in a line of a log, so that a reason can be sent to others."""

import re

from amiss.logs.shapes import FIELD

MASK = "*"
_PASSWORD = r"(?i:pass(?:word|wd|phrase|code)|pwd|secret)"
_NAME = (
    rf"(?:{_PASSWORD}|(?i:pass|token|credentials?|signature|session(?:[_-]?id)?|auth|(?<![a-z])(?:pin|otp|cvv|jwt)"
    r"|(?:api|access|private|secret|account|signing|license)[ _-]?key|[_-]key))"
)
_HEADER = r"(?i:authorization|cookie)"
_QUOTED = r"""\\?"[^"]{0,300}+"?|'[^']{0,300}+'?"""
_VALUE = rf"(?:{_QUOTED}|(?:(?i:bearer|basic|token) )?\S++)"
_WORD_END = r"[.,:;!)]?(?:\s|$)"
# What a message says about a password, as in "password is too short".
_REMARK = (
    r"(?i:[a-z]{2,20}(?:ed|ing|ly|ble)|(?:in)?(?:correct|valid|secure)|wrong|bad|empty|blank|null|nil|none|absent"
    r"|weak|strong|short|long|old|stale|unknown|mandatory|optional|necessary|present|(?:un|re)?set|sent|ok|same|equal"
    r"|different|identical|corrupt|due|not?|never|too|now|still|already|also|only|about|less|more|shorter|longer"
    r"|an?|the|in|on|of|to|at|for|out|must|does|cannot|user|account|access|permission|connection|authentication"
    rf"|error|failure|timeout|mismatch){_WORD_END}"
)
_GAP = r"""(?:[ =]|["'], )"""  # between an option and its value, in a command or in a list of its arguments
_OPTION = r""".{0,200}?[ "']-"""  # from a program's name to one of its options
_ISSUED = (  # keys that their issuers mark with a prefix
    r"(?:AKIA|ASIA)[A-Z0-9]{16}|(?:gh[pousr]_|github_pat_|glpat-|xox[a-z]-|[sr]k_(?:live|test)_)[\w-]{8,}+"
    r"|(?:sk-|AIza|eyJ|npm_|hf_)[\w.-]{20,}+"
)

# In each pattern, the first group stays and the rest is the secret.
SECRETS = [
    re.compile(pattern)
    for pattern in (
        r"(://)\S{1,300}(?=@)",  # postgresql://user:password@host
        rf"(\b)(?:{_ISSUED})",
        rf"""({_HEADER}\\?["']?[:=] ?(?:\[?\\?["'])?)[^"'\n]++""",  # a header, which may hold spaces
        r"(\b(?:Bearer|bearer|Basic|Digest) )(?![a-z]{1,12}\b(?![-_.]\w))\S++",  # but not "Bearer token is missing"
        rf"(<[\w:.-]{{0,40}}{_NAME}(?: [^<>]{{0,200}}+)?>)(?:<!\[CDATA\[)?[^<]++",  # <password>x</password>
        rf"""({_NAME}\\?["']? ?(?:=>|[:=]) ?){_VALUE}""",  # password=x, "token": "x"
        rf"((?:--|\b(?i:with|using) ){_NAME}{_GAP}|(?i:identified by) ){_VALUE}",  # --password x
        rf"((?<![\w-])(?:-u|--user|--proxy-user){_GAP}?)(?=[^\s:]{{0,100}}+:\S){_VALUE}",  # curl -u bob:x
        rf"(\b(?:mysql|mariadb){_OPTION}p){_VALUE}",  # mysql -px
        rf"(\b(?:(?:redis|valkey)-cli{_OPTION}a|(?:sshpass|docker login){_OPTION}p){_GAP}){_VALUE}",  # redis-cli -a x
        rf"({_PASSWORD} (?:is|was|for(?: [^\s:]{{1,100}}+){{1,3}}:):? )(?!{_REMARK}){_VALUE}",  # password is x
        rf"({_NAME} (?:is |was )?)(?:{_QUOTED}|(?![a-z]++{_WORD_END})\S++)",  # any word but a plain one
    )
]
CREDENTIAL_NAME = re.compile(rf"(?:{_NAME}|{_HEADER})$")
NAMELESS_VALUE = re.compile(rf"(\*=){_VALUE}")


def masked(text: str) -> str:
    """The text with a star for each credential.

    >>> masked("cannot reach postgresql://shop:hunter@db with api_key=abc")
    'cannot reach postgresql://*@db with api_key=*'
    """
    for pattern in SECRETS:
        text = pattern.sub(rf"\1{MASK}", text)
    return text


def masked_template(template: str) -> str:
    """A template as it may be quoted. A field that is a credential loses its whole value, however many words it has.

    A template keeps no name with a digit, such as `s3_secret`. So a value without a name may be a credential too.
    """
    text = template.removeprefix(FIELD)
    if template.startswith(FIELD):
        name, equals, _ = text.partition("=")
        if not equals:
            return f"{MASK}={MASK}"
        if CREDENTIAL_NAME.search(name):
            return f"{name}={MASK}"
    return NAMELESS_VALUE.sub(rf"\1{MASK}", masked(text))
