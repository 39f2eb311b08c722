"""The names that are worth a close look, in text as it is or as JSON escapes it."""

from achaos.core.redaction.secret_names import KEY_KINDS, QUALIFIERS

# For RE2. A counted repeat of a wide class would multiply the automaton's states, so there is none.
# Each way to begin makes every state dearer to build, so patterns that begin alike are joined.
_Q = r"""\\*["'`]"""
_BLANK = r"(?:[ \t]|\\+t)"
_SPACE = r"(?:[ \t\r\n]|\\+[nrt])"
_BREAK = r"(?:[\r\n]|\\+[nr])"
_START = r"(?:\b|\\[nt])"
_LETTERS = r"[^\s\\\"'(),._]+"
_DIGIT = r"[^\s\\\"=]*[0-9]"
_PASSWORD = r"pass(?:w(?:or)?d|wort|phrase|code)s?|secret|mnemonic|(?:seed|recovery)[ _-]?phrase|requirepass|masterauth"
_OTHER_NAMES = (
    r"kennwort|wachtwoord|senha|contrase(?:[n?]|\xc3\xb1|\\+u00f1)a|de passe|key_?material|community"
    r"|(?:recovery|backup|access|auth)[_-]?codes?|(?:otp|mfa|wallet)[_-]?seed"
)
_TELLING = (
    rf"(?:(?i:{_PASSWORD}|{_OTHER_NAMES}|(?:{'|'.join(sorted(KEY_KINDS))})[_. -]?keys?"
    rf"|token|pass|pwd|(?:{_START}|_|bind|root)pw|pswd?|psk"
    rf"|secrets|cred(?:ential)?s|credential|auth(?:orization)?|cookies?|(?:{_START}|_)(?:pin|otp)|jwt|{_START}x-[\w-]+-key)"
    r"|_KEYS?|_PAT|_SALT|_PEPPER|Pw|Pin)"
)
_QUALIFIED = rf"(?: [0-9])?(?:[_.-]?(?i:{'|'.join(sorted(QUALIFIERS))}|[0-9]))*"
_VAGUE = (
    r"(?i:keys?|tokens|sess(?:ion)?(?:id)?|sid|salt|pepper|secret_?id|_pk|encrypt|bearer|pat|hmac|sas"
    r"|authentication)[0-9]?"
)
_CLOSE = rf"(?:{_Q})?[\])]?\**{_BLANK}*"
TYPE = (
    r"(?:\??:[ &\w.\[\]<>|?']+|(?:As )?(?:\[\])?(?i:string|byte|text|n?varchar2?)(?:\(\w+\))? *|\[\w*\] *"
    r"|\{ get;[ a-z;]*\} *)"
)
_LITERAL = (
    rf"{_SPACE}*(?:(?:new )?[\w.:\[\]]*\({_SPACE}*)*(?:[bruNLE@]|br|rb|r#|u8)?{_Q}"
    rf"(?:[^\s\\\"'<,)]|{_Q}{_Q}{_SPACE}*{_DIGIT})"
)
# Not the next of a list of constants.
_ARGUMENT = rf"{_SPACE}*[bruNLE@]?{_Q}[A-Z_]*[^A-Z_\s\\\"'<]"
_GIVEN = rf"(?:[:=]|[:?]=|=>|:\*\*|\|){_BLANK}*"
_AFTER_A_NAME = (
    rf"{_CLOSE}(?:{TYPE}=|[:=?!+|<]+[>*-]*|\bor|\bis:?|\bwas|\bto){_LITERAL}",
    rf"(?:{_BLANK}+|\({_SPACE}*)[bruNLE@]?{_Q}[^\s,)]",
    rf"{_CLOSE}{_GIVEN}(?:{_DIGIT}|{_LETTERS}(?:{_BREAK}|{_Q}|[&;]\w| [#-]|$)|[\[{{|>]|<<|[A-Za-z][\w-]* {_DIGIT})",
    rf"(?:: |=)[\w.]+(?:{_BREAK}|{_Q}|$)",
    rf"{_CLOSE}:{_SPACE}*{_BREAK}{_SPACE}*(?:- |[\w.-]+: |{_DIGIT})",
    rf"{_Q}(?:{_SPACE}*(?:[:}}{{>]|[A-Za-z-]+=)|,{_ARGUMENT}|, *(?i:value|default)\w*=)",
    r"(?:[:=] ?)?(?:\x1b|\\+u001b)\[|%5[dD]=",  # coloured, or a form's `user[password]`
    r">|</| [A-Z][a-z]+=|=[a-z]+[-_][a-z]+[-_]",
    rf"{_BLANK}+(?:is:? |was |to |for [\w .@-]+(?::| is) )?{_DIGIT}",
    rf"(?:{_Q})?{_SPACE}+(?:[0-9]+[\t:|\\]\S*{_SPACE}*)?(?:--)?(?i:value|default|body|secret-string)",
)
_RANDOM_VALUE = (
    rf"{_CLOSE}(?:{TYPE}=|[:=]+>?|[>(]|is |  ){_SPACE}*(?:\[{_SPACE}*)?(?:[\w\[\]]*\(|b)?(?:{_Q})?"
    r"(?:(?:[A-Za-z0-9]+[-_.:%])*[A-Za-z0-9+/]{13}|[A-Za-z]+[0-9]+(?:[A-Za-z]*[!#$%&*@^]|[A-Za-z][a-z]{3}))"
)
CANDIDATES = (
    rf"{_TELLING}(?:{_QUALIFIED}(?:{'|'.join(_AFTER_A_NAME)})|[A-Z0-9_-][\w-]*{_RANDOM_VALUE})",
    rf"(?:{_PASSWORD}) +{_LETTERS}(?:[._]{_LETTERS})*(?:{_BREAK}|{_Q}|$)"
    r"|(?:PASSWORD|SECRET|_TOKEN|_KEY|_PASS)(?:=| +[\w$@!])",
    rf"(?i:mnemonic|phrase|password|authorization|cookie){_CLOSE}[:=] *[\w-]+[ =]\w",
    rf"--[\w-]*{_TELLING}{_QUALIFIED}[ =]|--key\b",
    _VAGUE + _RANDOM_VALUE,
    r"(?i:keys?)[0-9]\\*\"",
)
