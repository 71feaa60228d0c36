"""MkDocs hooks that let the pages be written for the repository.

A page may link to any file or folder of the checkout. The site has no repository to point at, so it
gives each of those a page of its own. The README is its front page.
"""

import ast
import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).resolve().parent.parent
DOCS = ROOT / "docs"
FRONT_PAGES = {ROOT / "README.md": "index.md", ROOT / "CHANGELOG.md": "changelog.md"}

# Code matches too, so that what only looks like a link inside it is passed over.
LINK = re.compile(r"^(`{3,}).*?^\1$|`[^`]*`|\]\((?!\w+:)(?P<path>[^)#]+)", re.MULTILINE | re.DOTALL)
# A comment, which the repository's viewers hide, that names a file and functions to show from it.
EXCERPT = re.compile(r"<!-- show (\S+): (.*?) -->")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    paths = [*FRONT_PAGES, *(DOCS / page.src_uri for page in files.documentation_pages())]
    for path in paths:
        uri = uri_of(path)
        text = relinked(markdown_of(path), path, paths)
        if written := files.get_file_from_path(uri):
            written.content_string = text
        else:
            files.append(File.generated(config, uri, content=text))
    return files


def uri_of(path: Path) -> str:
    if path.is_relative_to(DOCS) and path.suffix != ".py":
        return path.relative_to(DOCS).as_posix()
    # MkDocs leaves out names that start with a dot.
    source = path.relative_to(ROOT).as_posix().removeprefix(".")
    return FRONT_PAGES.get(path, f"source/{source}.md")


def markdown_of(path: Path) -> str:
    if path.suffix == ".md":
        return EXCERPT.sub(excerpt, path.read_text("utf-8"))
    if path.is_dir():
        entries = path.glob("[!._]*")
        names = sorted(each.name for each in entries if each.suffix == ".py" or each.is_dir())
        body = "\n".join(f"- [`{name}`]({path.name}/{name})" for name in names)
    else:
        body = fenced(path.read_text("utf-8"), path.suffix[1:])
    return f"---\nsearch: {{exclude: true}}\n---\n# {path.relative_to(ROOT).as_posix()}\n\n{body}\n"


def relinked(text: str, page: Path, paths: list[Path]) -> str:
    """Points the links into the site, and adds to `paths` the targets that need a page."""

    def replacement(match: re.Match[str]) -> str:
        if not match["path"]:
            return match[0]
        target = (page.parent / match["path"]).resolve()
        uri = uri_of(target)
        if uri.startswith("source/") and target not in paths:
            paths.append(target)
        return "](" + posixpath.relpath(uri, posixpath.dirname(uri_of(page)) or ".")

    return LINK.sub(replacement, text)


def excerpt(match: re.Match[str]) -> str:
    source = (ROOT / match[1]).read_text("utf-8")
    statements = ast.parse(source).body
    functions = {each.name: each for each in statements if isinstance(each, ast.FunctionDef)}
    shown = (ast.get_source_segment(source, functions[name]) for name in match[2].split(", "))
    return "\n\n".join(fenced(f"{code}\n", "python") for code in shown)


def fenced(code: str, language: str) -> str:
    return f"````{language}\n{code}````"
