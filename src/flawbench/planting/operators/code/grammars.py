"""Per-language data: the tree-sitter node kinds of each syntactic role, and the typing rules."""

from dataclasses import dataclass, replace
from pathlib import PurePath

from flawbench.core.languages import detect_language


@dataclass(frozen=True, kw_only=True)
class Grammar:
    """The syntax and typing rules of one language, as far as the operators need them."""

    parser: str  # the ast-grep language name
    roles: dict[str, str]  # language-independent role -> space-separated tree-sitter node kinds
    is_typed: bool  # a value of the wrong type, or a path without a return, does not compile
    has_truthiness: bool = False  # `if x` tests for a missing value
    negation: str = "!"
    public_pattern: str  # matches the header line of an exported function
    class_opener: str = ""  # prepended to a file fragment so that its methods parse as class members
    # Format strings for an interpolated string: prefix, one value, suffix.
    interpolation: tuple[str, str, str] = ("{quote}", "{quote} + {name} + {quote}", "{quote}")
    operator_ids: frozenset[str] | None = None  # the operators that are valid for this language; None means all


PYTHON = Grammar(
    parser="python",
    public_pattern=r"\bdef [^_]",
    is_typed=False,
    has_truthiness=True,
    negation="not ",
    interpolation=("f{quote}", "{{{name}}}", "{quote}"),
    roles={
        "function": "function_definition lambda",
        "class": "class_definition",
        "block": "block module",
        "if": "if_statement elif_clause conditional_expression",
        "loop": "for_statement while_statement",
        "binary": "comparison_operator boolean_operator binary_operator",
        "call": "call",
        "await": "await",
        "return": "return_statement",
        "throw": "raise_statement",
        "catch": "except_clause",
        "managed": "with_statement",
        "locked": "with_statement",
        "pair": "assignment keyword_argument pair",
        "import": "import_statement import_from_statement",
        "comment": "comment",
        "string": "string",
        "number": "integer float",
    },
)
JAVASCRIPT = Grammar(
    parser="javascript",
    public_pattern=r"\bexports?\b",
    is_typed=False,
    has_truthiness=True,
    class_opener="class _ {\n",
    interpolation=("`", "${{{name}}}", "`"),
    roles={
        "function": "function_declaration function_expression arrow_function method_definition "
        "generator_function generator_function_declaration",
        "class": "class_declaration class",
        "block": "statement_block program switch_case",
        "if": "if_statement ternary_expression",
        "loop": "for_statement while_statement",
        "binary": "binary_expression",
        "call": "call_expression new_expression",
        "await": "await_expression",
        "optional": "optional_chain",
        "return": "return_statement",
        "throw": "throw_statement",
        "catch": "catch_clause",
        "pair": "assignment_expression variable_declarator pair switch_case",
        "import": "import_statement",
        "comment": "comment",
        "string": "string template_string regex",
        "number": "number",
    },
)
TYPESCRIPT = replace(
    JAVASCRIPT,
    parser="typescript",
    is_typed=True,
    roles=JAVASCRIPT.roles
    | {
        "class": JAVASCRIPT.roles["class"] + " abstract_class_declaration",
        "pair": JAVASCRIPT.roles["pair"] + " enum_assignment",
        "field": "public_field_definition property_signature",
    },
)
GO = Grammar(
    parser="go",
    public_pattern=r"func (?:\(.*?\) )?[A-Z]",
    is_typed=True,
    roles={
        "function": "function_declaration method_declaration func_literal",
        "block": "block statement_list",
        "if": "if_statement",
        "loop": "for_statement",
        "binary": "binary_expression",
        "call": "call_expression",
        "return": "return_statement",
        "pair": "assignment_statement const_spec keyed_element expression_case",
        "field": "field_declaration",
        "import": "import_declaration",
        "comment": "comment",
        "string": "interpreted_string_literal raw_string_literal rune_literal",
        "number": "int_literal float_literal",
    },
)
JAVA = Grammar(
    parser="java",
    public_pattern=r"\bpublic\b",
    is_typed=True,
    class_opener="class _ {\n",
    roles={
        "function": "method_declaration constructor_declaration lambda_expression",
        "class": "class_declaration enum_declaration interface_declaration record_declaration",
        "block": "block constructor_body switch_block_statement_group",
        "if": "if_statement ternary_expression",
        "loop": "for_statement while_statement",
        "binary": "binary_expression",
        "call": "method_invocation object_creation_expression explicit_constructor_invocation",
        "return": "return_statement",
        "throw": "throw_statement",
        "catch": "catch_clause",
        "managed": "try_with_resources_statement",
        "locked": "synchronized_statement",
        "pair": "assignment_expression variable_declarator switch_block_statement_group switch_rule",
        "field": "field_declaration",
        "import": "import_declaration",
        "comment": "line_comment block_comment",
        "string": "string_literal character_literal",
        "number": "decimal_integer_literal decimal_floating_point_literal",
    },
)
RUST = Grammar(
    parser="rust",
    public_pattern=r"\bpub ",
    is_typed=True,
    class_opener="impl X {\n",
    interpolation=("&format!({quote}", "{{{name}}}", "{quote})"),
    roles={
        "function": "function_item closure_expression",
        "class": "impl_item trait_item",
        "block": "block",
        "if": "if_expression",
        "loop": "for_expression while_expression",
        "binary": "binary_expression",
        "call": "call_expression",
        "await": "await_expression",
        "return": "return_expression",
        "propagate": "try_expression",
        "unpack": "let_declaration",
        "pair": "assignment_expression const_item field_initializer match_arm",
        "field": "field_declaration",
        "import": "use_declaration",
        "comment": "line_comment block_comment",
        "string": "string_literal raw_string_literal char_literal",
        "number": "integer_literal float_literal",
    },
)

# Operators that depend only on conditions, comparisons and comments, which these languages all write alike.
_PORTABLE_OPERATORS = frozenset({
    "inverted-check", "inverted-default", "inverted-validation", "inverted-once", "broken-short-circuit",
    "impossible-condition", "wrong-direction", "added-ends", "widened-mask", "against-comment", "against-message",
    "zero-boundary", "stuck-flag", "self-comparison", "timing-unsafe-comparison", "removed-escaping",
    "leak-on-error-path", "mirrored-comparison",
})  # fmt: skip
# Ruby is excluded from these: it reads `nil` past the end of an array.
_INDEX_OPERATORS = frozenset({"loop-bound", "index-bound", "last-element"})

CSHARP = Grammar(
    parser="csharp",
    public_pattern=r"\bpublic\b",
    is_typed=True,
    class_opener="class _ {\n",
    operator_ids=_PORTABLE_OPERATORS
    | _INDEX_OPERATORS
    | {"unthrown-error", "crossed-values", "removed-lock", "missing-await", "empty-handler"},
    roles={
        "function": "method_declaration constructor_declaration local_function_statement lambda_expression",
        "class": "class_declaration struct_declaration record_declaration",
        "block": "block",
        "if": "if_statement conditional_expression",
        "loop": "for_statement while_statement",
        "binary": "binary_expression",
        "call": "invocation_expression object_creation_expression",
        "await": "await_expression",
        "return": "return_statement",
        "throw": "throw_statement",
        "catch": "catch_clause",
        "locked": "lock_statement",
        "pair": "assignment_expression variable_declarator",
        "import": "using_directive",
        "comment": "comment",
        "string": "string_literal verbatim_string_literal raw_string_literal interpolated_string_expression "
        "character_literal",
        "number": "integer_literal real_literal",
    },
)
RUBY = Grammar(
    parser="ruby",
    public_pattern=r"\bdef ",
    is_typed=False,
    has_truthiness=True,
    operator_ids=_PORTABLE_OPERATORS | {"lost-default", "crossed-values", "lost-total", "unused-copy"},
    roles={
        "function": "method singleton_method",
        "class": "class module",
        "block": "body_statement then do program",
        "if": "if elsif if_modifier conditional",
        "loop": "while",
        "binary": "binary",
        "call": "call",
        "return": "return",
        "pair": "assignment pair",
        "comment": "comment",
        "string": "string regex heredoc_body",
        "number": "integer float",
    },
)
PHP = Grammar(
    parser="php",
    public_pattern=r"\bpublic\b",
    is_typed=False,
    has_truthiness=True,
    operator_ids=_PORTABLE_OPERATORS | _INDEX_OPERATORS | {"unthrown-error", "crossed-values", "dropped-result"},
    roles={
        "function": "function_definition method_declaration anonymous_function",
        "class": "class_declaration trait_declaration",
        "block": "compound_statement program",
        "if": "if_statement else_if_clause conditional_expression",
        "loop": "for_statement while_statement",
        "binary": "binary_expression",
        "call": "function_call_expression member_call_expression scoped_call_expression object_creation_expression",
        "return": "return_statement",
        "throw": "throw_expression",
        "pair": "assignment_expression",
        "import": "namespace_use_declaration",
        "comment": "comment",
        "string": "string encapsed_string heredoc nowdoc",
        "number": "integer float",
    },
)
KOTLIN = Grammar(
    parser="kotlin",
    public_pattern=r"\bfun ",
    is_typed=True,
    # A null check is what makes the later use compile, so inverting it plants a compile error, not a bug.
    operator_ids=(_PORTABLE_OPERATORS - {"inverted-check", "broken-short-circuit"})
    | {"unthrown-error", "last-element"},
    roles={
        "function": "function_declaration lambda_literal",
        "class": "class_declaration object_declaration",
        "block": "statements control_structure_body",
        "if": "if_expression",
        "binary": "conjunction_expression disjunction_expression equality_expression comparison_expression "
        "additive_expression",
        "call": "call_expression",
        "throw": "jump_expression",
        "pair": "assignment",
        "import": "import_header",
        "comment": "line_comment multiline_comment",
        "string": "string_literal character_literal",
        "number": "integer_literal real_literal",
    },
)
C = Grammar(
    parser="c",
    public_pattern=r"\A(?!static)",
    is_typed=True,
    has_truthiness=True,
    operator_ids=_PORTABLE_OPERATORS | {"crossed-values", "lost-total"},
    roles={
        "function": "function_definition",
        "block": "compound_statement",
        "if": "if_statement conditional_expression",
        "loop": "for_statement while_statement",
        "binary": "binary_expression",
        "call": "call_expression",
        "return": "return_statement",
        "pair": "assignment_expression init_declarator",
        "import": "preproc_include",
        "comment": "comment",
        "string": "string_literal char_literal",
        "number": "number_literal",
    },
)
CPP = replace(
    C,
    parser="cpp",
    operator_ids=_PORTABLE_OPERATORS | _INDEX_OPERATORS | {"crossed-values", "lost-total", "removed-lock"},
    roles=C.roles
    | {
        "function": "function_definition lambda_expression",
        "class": "class_specifier struct_specifier",
        "throw": "throw_statement",
        "locked": "declaration",
        "string": C.roles["string"] + " raw_string_literal",
    },
)

_GRAMMARS = {
    grammar.parser: grammar
    for grammar in (PYTHON, JAVASCRIPT, TYPESCRIPT, GO, JAVA, RUST, CSHARP, RUBY, PHP, KOTLIN, C, CPP)
}


def get_grammar(filename: str) -> Grammar | None:
    """Return the grammar for the suffix of `filename`, or None if the language is unsupported."""
    suffix = PurePath(filename).suffix.lower()
    if suffix == ".tsx":
        return replace(TYPESCRIPT, parser="tsx")
    if suffix == ".h":  # may be C or C++, and the C++ parser reads both
        return CPP
    return _GRAMMARS.get(detect_language(filename) or "")
