"""Conversion of each document format, checked directly or through the sources that `init` and `plant` write."""

import random
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

import docx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from flawbench.documents import parts, pdf, word

FEE_CLAUSE = "The fee is due within thirty (30) days."  # an operator can always mutate this, so the text is sampled
LONG_PARAGRAPH = "She walked on along the river and thought of nothing much. " * 30


@pytest.fixture
def plant_document(flawbench, root, tmp_path):
    def plant_and_read(name, data):
        (tmp_path / name).write_bytes(data)
        flawbench("init", tmp_path / name)
        flawbench("plant")
        files = sorted(path for path in (root / "sources").rglob("*") if path.is_file())
        return [path.read_text("utf-8") for path in files]

    return plant_and_read


def build_run(text, tag="t"):
    return f'<w:r><w:{tag} xml:space="preserve">{text}</w:{tag}></w:r>'


def build_docx(*paragraphs, numbering=""):
    document = docx.Document()
    for paragraph in paragraphs:
        document.element.body.insert(-1, parse_xml(f"<w:p {nsdecls('w', 'm')}>{paragraph}</w:p>"))
    document.add_comment(document.add_paragraph(FEE_CLAUSE).runs, "Can we squeeze them here?")
    document.part.numbering_part.element.extend(parse_xml(f"<w:x {nsdecls('w')}>{numbering}</w:x>"))
    document.save(file := BytesIO())
    return file.getvalue()


def build_zip(files):
    with ZipFile(file := BytesIO(), "w", ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def build_epub(pages, **metadata_files):
    """`pages` are in reading order."""
    items = "".join(f'<item id="{name}" href="{name}.xhtml"/>' for name in sorted(pages))
    spine = "".join(f'<itemref idref="{name}"/>' for name in pages)
    return build_zip(
        {
            "META-INF/container.xml": '<container><rootfile full-path="book/index.opf"/></container>',
            "book/index.opf": f"<package><manifest>{items}</manifest><spine>{spine}</spine></package>",
            **{f"book/{name}.xhtml": f"<html><head><title/></head>{body}</html>" for name, body in pages.items()},
            **{f"META-INF/{name}.xml": content for name, content in metadata_files.items()},
        }
    )


def build_pdf(*pages):
    """Each page is a list of lines."""
    kids = " ".join(f"{4 + 2 * number} 0 R" for number in range(len(pages)))
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]/MediaBox[0 0 600 800]>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    for lines in pages:
        stream = "BT /F 10 Tf 14 TL 50 750 Td " + "".join(f"({line}) ' " for line in lines) + "ET"
        objects.append(f"<</Type/Page/Parent 2 0 R/Resources<</Font<</F 3 0 R>>>>/Contents {len(objects) + 2} 0 R>>")
        objects.append(f"<</Length {len(stream)}>>stream\n{stream}\nendstream")
    body = "".join(f"{number} 0 obj\n{pdf_object}\nendobj\n" for number, pdf_object in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF".encode()


def test_word_accepts_tracked_changes_and_drops_comments(plant_document):
    data = build_docx(
        f"{build_run('Pay ')}<w:del>{build_run('five', 'delText')}</w:del>"
        f"<w:ins>{build_run('six')}</w:ins>{build_run(' pounds.')}",
        f"<w:moveFrom>{build_run('Moved. ')}</w:moveFrom>{build_run('Stays. ')}"
        f"<w:moveTo>{build_run('Moved.')}</w:moveTo>",
        f"<w:pPr><w:rPr><w:del/></w:rPr></w:pPr>{build_run('Two paragraphs ')}",
        build_run("become one.") + "<w:r><w:rPr><w:vanish/></w:rPr><w:t>Hidden.</w:t></w:r>",
    )
    assert plant_document("deal.docx", data) == [
        f"Pay six pounds.\n\nStays. Moved.\n\nTwo paragraphs become one.\n\n{FEE_CLAUSE}\n"
    ]


def test_word_automatic_numbering_is_rendered(plant_document):
    levels = [("decimal", "%1."), ("decimal", "%1.%2"), ("lowerRoman", "(%3)")]
    scheme = "".join(
        f'<w:lvl w:ilvl="{depth}"><w:numFmt w:val="{style}"/><w:lvlText w:val="{text}"/></w:lvl>'
        for depth, (style, text) in enumerate(levels)
    )
    numbering = (
        f'<w:abstractNum w:abstractNumId="90">{scheme}</w:abstractNum>'
        '<w:num w:numId="90"><w:abstractNumId w:val="90"/></w:num>'
    )
    clause = '<w:pPr><w:numPr><w:ilvl w:val="{}"/><w:numId w:val="90"/></w:numPr></w:pPr>' + build_run("Terms")
    (text,) = plant_document("deal.docx", build_docx(*map(clause.format, (0, 1, 2, 2, 1, 0, 1)), numbering=numbering))
    assert [line.split()[0] for line in text.split("\n\n")[:-1]] == ["1.", "1.1", "(i)", "(ii)", "1.2", "2.", "2.1"]


def test_html_keeps_only_visible_text(plant_document):
    page = (
        '<html><head><meta charset="windows-1252"><style>p {}</style></head><body><nav>Home</nav><h1>Café terms</h1>'
        "<!-- draft --><script>track()</script><p hidden>Old.</p>"
        f"<p>{FEE_CLAUSE}\n  <del>No</del>Pay&nbsp;<em>now</em>.</p>"
    )
    assert plant_document("terms.html", page.encode("cp1252")) == [f"# Café terms\n\n{FEE_CLAUSE} Pay *now*.\n"]


def test_epub_follows_spine_order_and_excludes_front_matter(plant_document):
    pages = {
        "title": "<body><h1>A Book</h1></body>",
        "praise": f'<body epub:type="frontmatter"><p>{LONG_PARAGRAPH}{FEE_CLAUSE}</p></body>',
        "z": f"<body><h2>Dawn</h2><p>{LONG_PARAGRAPH}{FEE_CLAUSE}</p></body>",
        "a": f"<body><h2>Dusk</h2><p>{LONG_PARAGRAPH}{FEE_CLAUSE}</p></body>",
    }
    assert plant_document("book.epub", build_epub(pages)) == [
        f"## {title}\n\n{LONG_PARAGRAPH}{FEE_CLAUSE}\n" for title in ("Dawn", "Dusk")
    ]


def test_pdf_running_headers_and_page_numbers_are_removed(plant_document):
    bodies = [FEE_CLAUSE, "The supplier delivers the goods.", "The buyer inspects them."]
    data = build_pdf(
        *(["Acme Ltd, confidential", body, f"Page {number} of 3"] for number, body in enumerate(bodies, 1))
    )
    (text,) = plant_document("deal.pdf", data)
    assert text.split() == " ".join(bodies).split()


def extract_pdf_words(*pages):
    return " ".join(parts.extract_text(build_pdf(*pages), "a.pdf").split())


BODIES = [f"The buyer shall inspect the {goods} on arrival." for goods in ("nets", "ropes", "buoys", "oars")]


@pytest.mark.parametrize(
    "pages",
    [
        [[BODIES[0], "$5000."], [BODIES[1], "2027."], [BODIES[2], "40"]],
        [[f"Section {number}", body] for number, body in enumerate(BODIES, 1)],
        [[f"Question {number}", body] for number, body in enumerate(BODIES, 1)],
        [[body, f"Total due: {number * 70}"] for number, body in enumerate(BODIES, 1)],
    ],
)
def test_pdf_content_on_first_and_last_lines_is_kept(pages):
    assert extract_pdf_words(*pages) == " ".join(line for page in pages for line in page)


@pytest.mark.parametrize("footer", ["{}", "- {} -", "Acme 2027 | {}", "Acme, page {} of 90"])
def test_pdf_sequential_footer_numbers_are_removed(footer):
    assert extract_pdf_words(*([body, footer.format(number)] for number, body in enumerate(BODIES, 9))) == " ".join(
        BODIES
    )


def test_pdf_removes_only_automatic_hyphenation():
    lines = ["The agreement ends on the thirty-", "first day, and this agree-", "ment is non-", "exclusive."]
    assert (
        extract_pdf_words(lines) == "The agreement ends on the thirty-first day, and this agreement is non-exclusive."
    )


def build_styled_run(text, properties):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def build_equation(tag, **children):
    inner = "".join(f"<m:{name}><m:r><m:t>{text}</m:t></m:r></m:{name}>" for name, text in children.items())
    return f"<m:oMath><m:{tag}>{inner}</m:{tag}></m:oMath>"


SUPERSCRIPT = '<w:vertAlign w:val="superscript"/>'
WORD_NOTATION = {
    "10⁻⁶": build_run("10") + build_styled_run("-", SUPERSCRIPT) + build_styled_run("6", SUPERSCRIPT),
    "2^(n+1)": build_run("2") + build_styled_run("n+1", SUPERSCRIPT),
    "21st": build_run("21") + build_styled_run("st", SUPERSCRIPT),
    "~~500~~700": build_styled_run("500", "<w:strike/>") + build_styled_run("700", '<w:strike w:val="0"/>'),
    "5 µg": build_run("5 ") + '<w:r><w:sym w:font="Symbol" w:char="F06D"/><w:t>g</w:t></w:r>',
    "≥ [symbol]": '<w:r><w:sym w:font="Symbol" w:char="F0B3"/></w:r>'
    + build_run(" ")
    + '<w:r><w:sym w:font="Webdings" w:char="F021"/></w:r>',
    "µl": build_styled_run("m", '<w:rFonts w:ascii="Symbol"/>') + build_run("l"),
    "So p=0.03.": build_run("So ") + "<m:oMath><m:r><m:t>p=0.03</m:t></m:r></m:oMath>" + build_run("."),
    "((a+1)/2)": build_equation("f", num="a+1", den="2"),
    "10³": build_equation("sSup", e="10", sup="3") + f"<w:del>{build_equation('sSup', e='10', sup='4')}</w:del>",
}


@pytest.mark.parametrize("text", WORD_NOTATION)
def test_word_notation_is_preserved(text):
    assert parts.extract_text(build_docx(WORD_NOTATION[text]), "a.docx") == f"{text}\n\n{FEE_CLAUSE}\n"


HTML_NOTATION = {
    "10⁶ of H₂O": "10<sup>6</sup> of H<sub>2</sub>O",
    "10⁵": '<style>.up { vertical-align: super }</style>10<span class="up">5</span>',
    "~~5~~~~6~~7": '<strike>5</strike><span style="text-decoration: line-through">6</span>7',
    "a. x\nb. y\n   IV. z": '<ol type="a"><li>x<li>y<ol style="list-style-type: upper-roman" start=4><li>z</ol></ol>',
    "5. x\n9. y\n10. z": "<ol start=5><li>x<li value=9>y<li>z</ol>",
    "The day.": '<img alt="T" src="t.png">he day.<img alt="A map">',
    "2. x\n1. y": "<ol reversed><li>x<li>y</ol>",
    "Pay 7.": 'Pay <b style="DISPLAY: none !important">5</b><i style="visibility:hidden">6</i>7.',
    "Open. Wide.": "<style>.old, .tab { display: none } .tab.on { display: inline }"
    "@media print { .w { display: none } }"
    '</style><p class="old">Old.</p><span class="tab on">Open.</span> <span class="w">Wide.</span>',
    "10⁴": "<math><semantics><msup><mn>10</mn><mn>4</mn></msup><annotation>10^4</annotation></semantics></math>",
}


@pytest.mark.parametrize("text", HTML_NOTATION)
def test_html_notation_is_preserved(text):
    assert parts.extract_text(HTML_NOTATION[text].encode(), "a.html") == f"{text}\n"


def test_epub_applies_linked_style_sheets():
    page = '<link rel="stylesheet" href="../META-INF/styles.xml"/><body>Pay <span class="old">5</span>7.</body>'
    assert parts.extract_text(build_epub({"a": page}, styles=".old { display: none }"), "a.epub") == "Pay 7.\n"


def test_latex_includes_are_discovered(plant_document, tmp_path):
    for name in ("one", "unused"):
        (tmp_path / f"{name}.tex").write_bytes(f"\\section{{{name}}}\n\n{FEE_CLAUSE}\n".encode())
    main = b"\\documentclass{book}\n\\input{one}\n% \\input{unused}\n"
    assert plant_document("main.tex", main) == [f"\\section{{one}}\n\n{FEE_CLAUSE}\n"]


RANDOM_BYTES = random.Random(1).randbytes(4000)
DRM = '<encryption><CipherReference URI="book/a.xhtml"/></encryption>'
UNREADABLE = {
    "scan.pdf": (lambda: build_pdf([], ["7"]), "may be a scan. Run OCR"),
    "noise.pdf": (lambda: RANDOM_BYTES, "not in PDF format"),
    "cut.docx": (lambda: build_docx()[:5000], "not in Word format"),
    "other.epub": (lambda: build_zip({"a.txt": "a"}), "not in EPUB format"),
    "locked.docx": (lambda: b"\xd0\xcf\x11\xe0" + RANDOM_BYTES, "password"),
    "locked.epub": (lambda: build_epub({"a": "<p>x</p>"}, encryption=DRM), "DRM"),
    "secret.docx": (lambda: build_docx(build_run("ghp_" + "a1" * 18)), "may hold a secret"),
    "old.rtf": (lambda: b"{\\rtf1 Hello}", "Save it as .docx"),
    "noise.txt": (lambda: RANDOM_BYTES, "text file"),
    "empty.md": (lambda: b" \n", "contains no text"),
    "deep.html": (lambda: b"<div>Text" * 3000, "nest over 200 deep"),
    "tags.epub": (lambda: build_epub({"a": "<p>" * 1_000_001}), "limit of 1,000,000 tags"),
}


@pytest.mark.parametrize("name", UNREADABLE)
def test_unreadable_file_error_names_cause(flawbench, root, name):
    build_content, cause = UNREADABLE[name]
    (root / name).write_bytes(build_content())
    assert cause in flawbench("init", name, code=2).stderr
    assert not (root / "bench.toml").exists()


@pytest.mark.parametrize(
    ("module", "limit", "name", "build_content"),
    [
        (parts, "MAX_UNPACKED_BYTES", "bomb.docx", build_docx),
        (word, "MAX_PARAGRAPHS", "long.docx", lambda: build_docx(build_run("One."))),
        (pdf, "MAX_PAGES", "long.pdf", lambda: build_pdf([FEE_CLAUSE], [FEE_CLAUSE])),
    ],
)
def test_file_over_limit_is_rejected(flawbench, root, monkeypatch, module, limit, name, build_content):
    monkeypatch.setattr(module, limit, 1)
    (root / name).write_bytes(build_content())
    assert "limit" in flawbench("init", name, code=2).stderr


def test_unreadable_file_is_skipped_and_others_are_planted(flawbench, root):
    (root / "scan.pdf").write_bytes(build_pdf([]))
    (root / "terms.txt").write_bytes(FEE_CLAUSE.encode())
    flawbench("init", "scan.pdf", "terms.txt")
    assert "Skipped scan.pdf: most pages have no text layer" in flawbench("build").stderr
