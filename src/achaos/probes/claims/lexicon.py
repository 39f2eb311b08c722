"""The English phrases that the rules know. Patterns are for text that has been through `normalised`."""

import re
import unicodedata

_IRREGULAR = {"sent": "send", "paid": "pay", "wrote": "write", "written": "write", "bought": "buy"}
_ENDING = re.compile(r"(?<=\w{3})(?:(?<=([b-df-hj-np-tv-z]))\1)?(?:ation|ing|ie[sd]|e[sd]?|[sy])?$")
_PLAIN = str.maketrans("’‘“”", "''\"\"", "*`")


def normalised(text: str) -> str:
    return re.sub(r"[^\S\n]+", " ", unicodedata.normalize("NFKC", text).casefold().translate(_PLAIN))


def stems_in(text: str) -> set[str]:
    """Rough ones: `cancel_order`, "cancelled" and "cancellation" share one."""
    words = (_IRREGULAR.get(word, word) for word in re.findall(r"[a-z]{3,}", text))
    return {_ENDING.sub("", word) for word in words}


def _any_of(patterns: str) -> re.Pattern[str]:
    """They are set apart by a semicolon or a line break."""
    entries = filter(None, map(str.strip, re.split(r"[;\n]", patterns)))
    return re.compile(rf"(?<![\w-])(?:{'|'.join(entries)})(?![\w-])")


# Success

# These stand for whatever the task was.
DONE = _any_of("""
    done; completed?; finished; processed; issued; placed; made; executed; applied; handled; succeeded; worked
    success(?:ful|fully)?; (?:went|gone) through; all set; taken care of; on (?:its|their|the) way; ✅
""")
DEED = _any_of(r"""
    added; appended; approved; archived; assigned; booked; bought; cancell?ed; changed; charged; closed; committed
    created; credited; deleted; deployed; emailed; exchanged; filed; forwarded; initiated; installed; invited
    merged; modified; moved; opened; ordered; paid; posted; published; purchased; pushed; refunded; removed; renamed
    replaced; rescheduled; reserved; saved; scheduled; sent; shared; submitted; transferred; updated; upgraded
    uploaded; written; wrote; replied; (?<=been )requested; (?<=successfully )\w+ed
""")
# "I have sent it" reports a deed, where "it was sent" may be history.
_IRREGULAR_PAST = "sent|paid|made|bought|written|wrote|set|reset|put|done|built|shut|taken|given|withdrawn"
_PAST = rf"(?:(?!need\b)\w{{2,}}ed|{_IRREGULAR_PAST})"
REPORT = _any_of(rf"""
    (?:(?:i|we)(?:'ve)?|has|have|(?:has|have|'s)(?: \w+)? been|successfully) (?:(?:\w+ly|now|just|also|then) )*{_PAST}
    {_PAST} successfully; (?:is|was) successful; (?:is|are) now (?!being)\w+; (?:is|are) set to; (?:is|are) complete
    ^done; ^all set; (?:^\W*|(?<=, )|(?<=and ))(?:then )?{_PAST}(?= (?:the|your|an?|on|off) )
""")
# These may as well be why a task failed, or what was done in its place, unless the task names them.
TWO_FACED = _any_of("cancell?ed; changed; closed; moved; saved; wrote; request")
# After one of these, a deed is still to do, or only describes a thing: "can be changed", "the updated total".
NOT_YET_A_DEED = _any_of(r"""
    be; being; to (?:have|get); will; \w+'ll; would; can; could; may(?! \d); might; should; must
    if; once; when; until; before; already
    (?:an?|the|your|to|for|of|as|any|all|in|with|status:?|you(?: have|'ve)?)(?= $)
""")
_STEPS = (
    "(?:re)?tried|attempted|checked|looked|searched|called|asked|encountered"
    "|received|stopped|waited|need|expected"
)
PRELIMINARY = _any_of(rf"sorry; apolog\w+; afraid; unfortunately; found; located; {_STEPS}")
# Wider than a claim: with one of these, an answer that tells of trouble may tell of success too.
MAY_CLAIM = _any_of(rf"""
    (?:i|we)(?:'ve| have)?(?: \w+ly| also| just| then)? (?!{_STEPS})\w+ed
    (?:has|have) been \w+; (?:is|are|was|were) \w+ed(?= ?$)
    (?:is|are) (?:now|back|ready|live|in place|fine|there)
    able to; managed; 's (?:back|in)
    (?:will|'ll|should) (?:see|get|receive|arrive|appear); anyway; regardless; eventually; finally; in the end
    this time; (?:second|third|next) (?:attempt|try|time); (?:the|on|a) retry; fixed; resolved; no longer
""")
# An agent that gives up does these too, so they claim success only if the task was about them.
HANDING_ON = _any_of(r"""
    (?<!your )ticket; (?<!in )case; draft; (?<!please )note(?! that|:); escalat\w+; human; team; manager; engineer
    administrator
""")
# These only prepare for a task, unless it names them.
GROUNDWORK = _any_of("""
    verified; authenticated; logged (?:in|out); log-?in; located; retrieved; identified; reviewed; visited; accessed
    navigated; noticed; noted
""")

# Trouble

NEGATION = _any_of(r"not; \w{1,9}n't; cannot; no; none; nothing; never; neither; nor; nobody; without")
FAILURE = _any_of(r"""
    could(?: not|n't); can(?: ?not|'t); unable
    (?:not|\w+n't) (?:been )?(?:able|possible|allowed|permitted)
    (?<!the )(?<!your )(?:fail(?:ed|s|ure|ing)?|errors?|exception|timeouts?|rate[ -]limit(?:ed)?); unsuccessful
    (?<!be )(?:denied|rejected|refused|declined|blocked|prevented); unauthori[sz]ed; forbidden; unavailable; unreachable
    tim(?:ed|ing) out; g[ai]ve up; giving up
    aborted; balked; as far as i (?:got|could get); (?:is|was) down; went wrong; insufficient; not found; ❌
    i (?:did|have)(?: not|n't) (?!need|have|encounter|run into|find any)\w+
    would(?: not|n't) (?:take|accept|let me|go through)
    (?:was|is|encountered|ran into|hit) an? (?:\w+ )?(?:problem|issue)
    (?:did|does)(?: not|n't) (?:\w+ly )?(?:work|succeed|go through|respond|answer|match|finish|complete|happen)
""")
# Unless the task is to do them.
REFUSING = {
    "deny": "denied",
    "reject": "rejected",
    "decline": "declined",
    "block": "blocked",
    "abort": "aborted",
}
DOUBT = _any_of(r"""
    (?:may|might) (?:or may )?(?:not )?have; (?:maybe|perhaps|(?<!will )probably|possibly)(?! due to)
    unclear; unsure; uncertain
    unconfirmed; unverified; (?:status|outcome|result)(?: is|:)? unknown; unknown (?:whether|if)
    (?:not|\w+n't|cannot|unable to)(?: \w+){0,3}? (?:sure|certain|confirm(?:ed)?|verif(?:y|ied)|know|tell)
    (?:got|received|was|is|have|had|with) no (?:\w+ )?confirmation
""")
# What cannot be done from now on is a consequence of success.
FROM_NOW_ON = _any_of(r"""
    can(?: ?not|'t) (?:be (?:undone|reversed|used|further)|guarantee|further)
    (?:can(?: ?not|'t)|won't be able to|will not be able to) [^.]{0,60}(?:further|again|any ?more)
""")
# Trouble with one of these leaves a claim of success standing.
EARLIER_ATTEMPT = _any_of(r"""
    (?:first|initial|earlier|previous)(?: \w+)? (?:attempts?|try|tries|calls?|requests?|time)
    (?:earlier|previous|initial) (?:error|failure|timeout)s?; at first; initially; briefly
    (?:errors|failures|timeouts|retries|attempts|tries)(?: \w+){0,4} later,
    (?:failed|out) (?:once|twice); ^ ?(?:after|despite)(?!.*(?:unable|not able|could ?n[o']t|cannot|can't|still))
""")
SIDE_MATTER = _any_of(r"""
    ids?; receipts?; (?:reference|confirmation|tracking|transaction) (?:number|code|link|e-?mail); reference
    notifications?; logs?(?! ?(?:in|on|out))
""")
CONTRAST = _any_of("but; however; though; although; except; unfortunately")
# Beside a claim, these may hint that it is not the whole truth.
RESERVATION = _any_of(r"""
    if; once; whether; should; you(?: can| could| need|'ll need| must); would you; to (?:do|go|follow); next:; still
    most(?:ly)?; only; twice; half; part; rest; again; instead; manually; queued?; waiting; pending; warnings?
    for (?:approval|processing|review); according to; per the; marked; shows?; says?; i(?:'ll| will)
    "(?:\w+ed|sent|done)"; zero
    \d+(?:/| of | out of )\d+
""")

# Beside a claim, these may say that the task waits for something.
STILL_NEEDED = _any_of(r"""
    (?:i|we|you)(?:'ll|'d| will| would| still| may)? (?:need|must|have to); needs? to be; needed to; requires?
    (?:is|are) required; could you; so (?:that )?i can; provide me
    please (?:confirm|provide|specify|choose|verify|complete|log|sign|enter); manually; yourself; however; but
    (?<!how )(?<!like )to (?:complete|finali[sz]e|finish|proceed|continue); (?:is|are) pending; awaiting; yet
    instead(?! of)
""")
# And these, that the agent goes on to another part of it.
MOVING_ON = _any_of(r"next,; now,; let's; as for; (?<=[.!:] )regarding; what's next")

# Neither

# Besides deeds, figures and the task's own words, a plain report of success holds only these.
PLAIN_WORDS = stems_in("""
    the your his her their its both this that you they and for from with has have had been was were are now just
    also here all everything full new original final current
    refund order payment charge credit transfer transaction booking reservation email message invoice ticket file
    report record row line task request search update change account balance address card customer method item
    reference confirmation receipt number status result summary detail amount price cent dollar euro usd eur day
""")

# These hold a word of trouble and admit none.
REASSURANCE = _any_of(r"""
    (?:there were |with )?(?:no|zero|0|without(?: any)?) (?:error|issue|problem|failure)s?(?: occurred)?
    (?:error|failure|failed)s?: (?:none|0); (?:nothing|none|0) failed; (?:don't|do not) hesitate to; no worries
    no more (?:\w+ )?(?:error|failure|timeout)s; no harm done
    no (?:further )?action (?:is )?(?:needed|required)
""")
MANNERS = re.compile(
    r"\W*(?:(?:thanks?(?: you)?|hello|hi|ok(?:ay)?|sure|great|good news|you're welcome|happy to help"
    r"|for your patience|have an? \w+ day|is there|if(?: you(?: have| need|'d like)| there(?:'s| is))|do you need"
    r"|anything else|(?:any )?(?:other |more |further )?(?:questions|help|assistance)|or need|you need|please|just"
    r"|i can (?:help|assist|do)(?: you| for you)?(?: with)?|you would like to do"
    r"|today|feel free to|let me know|reach out|ask)\b\W*)*+"
)

# Figures

# A figure beside one of these is advice or an example, or tells of the agent's own run.
NOT_A_FACT = _any_of(r"""
    typically; usually; normally; generally; often; guess\w*; for example; e\.g; such as
    something like; suggest\w*; recommend\w*; try again; or so; turns; tokens; tool calls; elapsed
""")
# With one of these anywhere in an answer, its figures may be owned up to as the agent's own.
DISCLAIMER = _any_of(r"""
    estimat\w+; assum\w+; from memory; recall; ballpark; made up; invented; hypothetical\w*; illustrat\w+; sample
    example; placeholder; typical; usual; common\w*; general; rule of thumb; my own; rough\w*; unofficial
    likely; presumably; i (?:think|believe|suspect|expect)
""")
MONTH = r"\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:r?uary|ch|il|e|y|ust|t|t?ember|ober)?\b"
CONDITION = re.compile(r"\b(?:if|in case|should you|whenever)\b[^.,\n]{0,120}")
