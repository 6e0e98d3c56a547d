"""General-purpose word lists for keyword matching. None is specific to one text or flaw."""

ENGLISH_FUNCTION_WORDS = """
a an the and or but if so as of to in on at by for from with into onto about over under up down out off via
is are was were be been being am has have had having do does did will would can could may might should shall
must it its itself this that these those he she they we you i me my his her their our your him them us herself
himself themselves which who whom whose what when where while how why than then there here also too very just
still even any some each such both all because since though although however e g etc s t d ll re ve m st nd rd th
"""
# German, Dutch, French, Spanish, Portuguese, Italian and Russian, excluding most that are also English words.
OTHER_FUNCTION_WORDS = """
sein seine ihr ihre ihren waren haben nach noch nur wenn weil
der die das den dem ein eine einen einem einer und oder aber ist sind wird werden wurde
sich sie zu zum zur von vom im auf aus
bei für dass als auch wie hier dieser diese dieses sehr het een zijn wordt voor maar dat ook naar aan
le la les un une des du de et ou mais est sont dans sur avec qui que qu ce cette ces il elle au aux à se sa ses ici très
en los las una es por para pero su sus lo al como esta está este aquí muy más um uma em na da dos das mas é são ao
di della gli che è sono nel nella alla
и а но в во на с со к по из за от до у о что как это он она они его её ее их же бы был была было здесь для
"""
FUNCTION_WORDS = ENGLISH_FUNCTION_WORDS + OTHER_FUNCTION_WORDS
OTHER_NEGATIONS = """
nicht kein keine keinen keiner nie niet geen pas jamais aucun aucune nunca ningún ninguna
não nessun nessuna не нет никогда
"""
NEGATIONS = "not no nor never cannot without" + OTHER_NEGATIONS

# Each line is a group of words that reviewers use interchangeably. All become the term of the first.
SYNONYMS = """
lose lost discard drop
throw thrown raise
crash panic
overwrite overwritten clobber
mutate mutation modify
earlier before previously prior
argument arg parameter param kwarg
directory folder dir
regex regexp
initialize init
config configuration
whitespace space
duplicate twice
dead die died death deceased kill murder
increase rise grow
decrease decline shrink
"""

# Words in the class of a flaw that is a fault of the writing, and not of its content.
EDITORIAL_CLASSES = "editorial craft style prose pacing pace tone voice clarity readability wordiness verbosity diction"

# Words that occur in findings on any topic. They have a low weight and never name a problem by themselves.
COMMON_WORDS = """
wrong incorrect error bug mistake flaw defect issue problem fault bad broken fix suspicious potential possible likely
cause use make lead result need mean consider change instead like case way new one thing other only yet now say said
code function method value call line text sentence passage chapter clause rest
"""

# British spellings as (pattern, American replacement). Both compared texts are rewritten, so overmatching is harmless.
SPELLING_RULES = (
    (r"(?<=\w\w)our", "or"),
    (r"(?<=\w{3}[iy])s(?=(?:e[drs]?|ing|ations?|able)$)", "z"),
    (r"(?<=\w\w[tb])re(?=s?$)", "er"),
    (r"(?<=^def|^off|^lic)enc", "ens"),
    (r"(?<=\w{3})ogue", "og"),
    (r"^grey", "gray"),
    (r"^judgement", "judgment"),
    (r"(?<=gram)me(?=s?$)", ""),
)

# Standard names of defect types. The members of a family are synonyms; hyphens join the words of a phrase.
DEFECT_FAMILIES = {
    "mismatch": "mismatch inconsistent contradict contradiction contradictory conflict disagree discrepancy "
    "clash continuity not-match not-agree",
    "missing": "missing omitted omission lacks absent forgets forgot skips",
    "reversed": "reversed inverted inversion backwards flipped opposite swapped transposed wrong-way",
    "undefined": "undefined undeclared not-defined not-definition defined-nowhere nowhere-defined nameerror",
    "unintroduced": "unintroduced setup foreshadowed out-of-nowhere from-nowhere not-set-up not-introduced "
    "not-mentioned not-established not-shown not-explained not-described unexplained",
    "swallowed": "swallowed ignored suppressed silenced discarded try-except-pass",
    "leak": "leak unclosed not-closed not-released",
    "race": "race race-condition thread-safe unsynchronized",
    "null": "null nil none nullpointerexception",
    "boundary": "off-by-one off-by-1 fencepost out-of-bounds out-of-range indexerror",
    "viewpoint": "viewpoint pov point-of-view perspective head-hop",
    "timeline": "timeline chronology chronological anachronism",
    "motive": "motive motivation unmotivated out-of-character",
    "arithmetic": "arithmetic miscalculated not-add-up",
    "unsupported": "unsupported overclaim overstated exaggerated unjustified not-supported",
    "reference": "cross-reference cross-ref",
    "unused": "unused unreachable dead-code",
    "injection": "injection unescaped unsanitized not-escaped not-sanitized sqli xss",
    "mutable": "mutable",
    "operator": "wrong-operator wrong-sign sign-error",
    "constant": "always-true always-false not-fires not-triggers not-be-both not-equal-both "
    "not-both tautology unsatisfiable mutually-exclusive",
}
# Editorial defects. Such a name is a remark on style, unless the key names the same defect.
EDITORIAL_FAMILIES = {
    "superfluous": "superfluous redundant unnecessary needless dispensable filler padding padded digression "
    "could-go can-go be-cut would-cut cut-it cut-this does-nothing do-nothing adds-nothing add-nothing nothing-changes "
    "changes-nothing nothing-happens not-advance not-purpose",
    "cliche": "cliche hackneyed trite stock-phrase platitude",
    "overwritten": "purple florid overwrought melodramatic overblown",
    "overexplained": "over-explains overexplains spells-out spelled-out spelling-out belabors heavy-handed",
    "exposition": "exposition expository info-dump infodump",
    "repetition": "repetition repetitive repetitious",
    "register": "slang colloquial informal",
}
# These families apply to almost any flaw, so they count only together with a specific term.
VAGUE_FAMILIES = ("mismatch", "missing")

# Words that claim a fault, in addition to the defect families and the negations.
FAULT_WORDS = """
wrong incorrect bug mistake typo flaw broken invalid impossible fails crash panic throws raises corrupt lose lost
suddenly unexplained unsafe vulnerable stale silently
"""

# Words that contrast the text with what it should be, or with another passage.
OBJECTION_WORDS = """
but however yet although though except whereas despite instead contrary unlike already earlier elsewhere previously
should must surely actually
"""

# Words that comment on style and not on correctness.
STYLE_WORDS = """
readable readability reader clarity clearer cleaner leaner tighter tidier neater simpler smoother plainer easier concise
wordy verbose padded clumsy clunky awkward stiff fussy bland dense slack flat crisp cryptic rhythm cadence tone style
stylistic idiom idiomatic phrase rephrase reword rename punctuation comma cliche jargon old-fashioned archaic repetitive
noun verb adverb adjective simile metaphor prose helper
wording wordiness cumbersome heavy crowded cluttered buried abrupt terse clipped vague opaque obscure
confusing distracting redundant repetition bare lumpy limp weak stock formal colloquial register diction syntax pronoun
passive modifier parenthesis aside pace flow signpost transition shorthand gloss misread misparse naming label magic
nested inline layout
nice lovely elegant vivid beautiful excellent
"""

# Imperative verbs that indicate editing advice at the start of a sentence.
ADVICE_VERBS = (
    "cut drop trim split break join merge move put give use say write call name spell try prefer keep let lead"
)
