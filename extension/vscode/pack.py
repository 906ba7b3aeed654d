"""Packs the VS Code extension: `python pack.py OUT.vsix`.

A .vsix is a zip with two manifests. Writing it here spares everyone who installs Pillion vsce, which wants a newer
Node than bundling does and brings hundreds of packages.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape, quoteattr

SOURCE = Path(__file__).resolve().parent
_STEP_TIMEOUT = 300
_CONTENT_TYPES = """\
<?xml version="1.0" encoding="utf-8"?>
<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types">
  <Default Extension=".js" ContentType="application/javascript"/>
  <Default Extension=".json" ContentType="application/json"/>
  <Default Extension=".md" ContentType="text/markdown"/>
  <Default Extension=".txt" ContentType="text/plain"/>
  <Default Extension=".vsixmanifest" ContentType="text/xml"/>
</Types>
"""


class PackError(Exception):
    """Its message is one line, for the user."""


def pack(out: Path) -> None:
    """Write the extension to `out`. Nothing is written into the source folder."""
    package = json.loads((SOURCE / "package.json").read_bytes())
    _find("node")
    with tempfile.TemporaryDirectory(prefix="pillion-vsix-") as scratch:
        folder = SOURCE if _has_dependencies(package) else _installed_copy(package, Path(scratch))
        bundle, inputs = Path(scratch, "extension.js"), Path(scratch, "inputs.json")
        _run(
            folder,
            str(folder / "node_modules/.bin/esbuild"),
            *("src/extension.ts", "--bundle", "--minify", "--platform=node", "--target=node20", "--external:vscode"),
            *("--log-level=error", f"--outfile={bundle}", f"--metafile={inputs}"),
        )
        shipped = {key: value for key, value in package.items() if not key.lower().endswith("dependencies")}
        files = {
            "[Content_Types].xml": _CONTENT_TYPES,
            "extension.vsixmanifest": _manifest(package),
            "extension/package.json": json.dumps(shipped, indent=2),
            "extension/extension.js": bundle.read_text("utf-8"),
            "extension/README.md": (SOURCE / "README.md").read_text("utf-8"),
            "extension/LICENSE.txt": _licences(folder, list(json.loads(inputs.read_bytes())["inputs"])),
        }
    with zipfile.ZipFile(out, "w") as archive:
        for name, text in files.items():
            entry = zipfile.ZipInfo(name)  # Undated, so that the same source gives the same bytes.
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, text, zipfile.ZIP_DEFLATED)


def _has_dependencies(package: dict[str, Any]) -> bool:
    """A developer's checkout has them already, and then packing needs no network."""
    for name, version in package["dependencies"].items():
        installed = SOURCE / "node_modules" / name / "package.json"
        if not installed.exists() or json.loads(installed.read_bytes())["version"] != version:
            return False
    return True


def _installed_copy(package: dict[str, Any], folder: Path) -> Path:
    shutil.copytree(SOURCE / "src", folder / "src")
    shutil.copy(SOURCE / "tsconfig.json", folder)
    (folder / "package.json").write_text(json.dumps({"private": True, "dependencies": package["dependencies"]}))
    _run(folder, _find("npm"), "install", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error")
    return folder


def _find(name: str) -> str:
    if not (found := shutil.which(name)):
        raise PackError(f"`{name}` is not on PATH. Packing the VS Code extension needs Node.js 18 or later, with npm.")
    return found


def _run(folder: Path, *command: str) -> None:
    name = Path(command[0]).name
    try:
        done = subprocess.run(
            command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=_STEP_TIMEOUT
        )
    except subprocess.TimeoutExpired:
        raise PackError(f"{name} did not finish in {_STEP_TIMEOUT} seconds.") from None
    except OSError as error:
        raise PackError(f"cannot run {name}: {error.strerror}.") from None
    if done.returncode:
        said = [line.strip() for line in (done.stderr or done.stdout).splitlines() if line.strip()]
        raise PackError(f"{name} failed: {'; '.join(said[:2]) or f'exit status {done.returncode}'}")


def _licences(folder: Path, inputs: list[str]) -> str:
    """Ours, and that of each package in the bundle."""
    texts = [(SOURCE.parents[1] / "LICENSE").read_text("utf-8")]
    packages = {
        parent
        for name in inputs
        for parent in Path(name).parents
        if parent.parent.name == "node_modules" or parent.parent.name.startswith("@")
    }
    for package in sorted(packages):
        for file in sorted((folder / package).glob("[Ll][Ii][Cc][Ee][Nn]*")):
            texts.append(f"Bundled: {package.name}\n\n{file.read_text('utf-8')}")
    return "\n\n".join(texts)


def _manifest(package: dict[str, Any]) -> str:
    name, version, publisher = (quoteattr(package[key]) for key in ("name", "version", "publisher"))
    return f"""\
<?xml version="1.0" encoding="utf-8"?>
<PackageManifest Version="2.0.0" xmlns="http://schemas.microsoft.com/developer/vsx-schema/2011">
  <Metadata>
    <Identity Language="en-US" Id={name} Version={version} Publisher={publisher}/>
    <DisplayName>{escape(package["displayName"])}</DisplayName>
    <Description xml:space="preserve">{escape(package["description"])}</Description>
    <Properties>
      <Property Id="Microsoft.VisualStudio.Code.Engine" Value={quoteattr(package["engines"]["vscode"])}/>
      <Property Id="Microsoft.VisualStudio.Code.ExtensionKind" Value={quoteattr(",".join(package["extensionKind"]))}/>
    </Properties>
  </Metadata>
  <Installation><InstallationTarget Id="Microsoft.VisualStudio.Code"/></Installation>
  <Dependencies/>
  <Assets>
    <Asset Type="Microsoft.VisualStudio.Code.Manifest" Path="extension/package.json" Addressable="true"/>
    <Asset Type="Microsoft.VisualStudio.Services.Content.Details" Path="extension/README.md" Addressable="true"/>
    <Asset Type="Microsoft.VisualStudio.Services.Content.License" Path="extension/LICENSE.txt" Addressable="true"/>
  </Assets>
</PackageManifest>
"""


def main(arguments: list[str]) -> str | None:
    """Returns the cause of a failure."""
    if len(arguments) != 1:
        return "usage: python pack.py OUT.vsix"
    try:
        pack(Path(arguments[0]))
    except (PackError, OSError) as error:
        return str(error)
    return None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
