"""Conversion of an EPUB to Markdown."""

import posixpath
from functools import cache, partial
from io import BytesIO
from urllib.parse import unquote
from zipfile import ZipFile

from lxml import etree

from flawbench.core.errors import BenchError
from flawbench.documents.markup import NON_BODY_ROLES, convert_html


def _resolve_href(file: str, href: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(file), unquote(href)))


def convert_epub(book: ZipFile, location: str) -> list[str]:
    """Return each page of the spine as Markdown, except those that `book` marks as front or back matter."""

    def parse_xml(name: str) -> etree._Element:
        return etree.parse(BytesIO(book.read(name)), etree.XMLParser(resolve_entities=False)).getroot()

    def resolve_package_href(href: str) -> str:
        return _resolve_href(package_path, href)

    @cache
    def read_css(name: str) -> str:
        return book.read(name).decode("utf-8-sig", "replace") if name in book.namelist() else ""

    def read_linked_css(page: str, href: str) -> str:
        return read_css(_resolve_href(page, href))

    package_path = parse_xml("META-INF/container.xml").findall(".//{*}rootfile")[0].get("full-path", "")
    package = parse_xml(package_path)
    items_by_id = {item.get("id"): item for item in package.iterfind(".//{*}item")}
    guide = package.iterfind(".//{*}reference")
    excluded_pages = {
        resolve_package_href(reference.get("href", ""))
        for reference in guide
        if reference.get("type") in NON_BODY_ROLES
    }
    spine = (items_by_id[ref.get("idref")] for ref in package.iterfind(".//{*}itemref") if ref.get("linear") != "no")
    pages = [
        resolve_package_href(item.get("href", "")) for item in spine if "nav" not in item.get("properties", "").split()
    ]
    if "META-INF/encryption.xml" in book.namelist():
        encrypted_files = parse_xml("META-INF/encryption.xml").iterfind(".//{*}CipherReference")
        if any(unquote(reference.get("URI", "")) in pages for reference in encrypted_files):
            raise BenchError(f"{location}: the text is encrypted with DRM. Use a DRM-free copy.")
    return [
        convert_html(book.read(page), location, partial(read_linked_css, page))
        for page in dict.fromkeys(pages)
        if page not in excluded_pages
    ]
