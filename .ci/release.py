"""Builds a release from the working tree: `make release IMAGE=registry.example.org/jobferry`."""

import argparse
import hashlib
import shutil
import sys
import tempfile
import tomllib
from pathlib import Path
from subprocess import check_call, check_output

import yaml

from jobferry.sandbox import conda

ROOT = Path(__file__).resolve().parent.parent
PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")


def wheel(target):
    check_call([*PIP, "wheel", "--no-deps", "--wheel-dir", target, ROOT])
    (built,) = target.glob("*.whl")
    return built


def chart_and_manifest(target, scratch, version, image):
    """install.yaml is what `kubectl apply -k manifests` installs, with the release's image."""
    chart = shutil.copytree(ROOT / "manifests/chart", scratch / "chart")
    values = (chart / "values.yaml").read_text()
    usual = yaml.safe_load(values)["image"]["repository"]
    (chart / "values.yaml").write_text(values.replace(f"repository: {usual}", f"repository: {image}"))
    helm = conda.install("helm", ["kubernetes-helm 4.*"]) / "helm"
    check_output([helm, "package", chart, f"--version={version}", f"--app-version={version}", "-d", target])
    options = ("--namespace=jobferry-system", "--kube-version=1.34.0")
    rendered = check_output(
        [helm, "template", "jobferry", target / f"jobferry-{version}.tgz", *options], text=True
    )
    first, last = ((ROOT / "manifests" / name).read_text() for name in ("namespace.yaml", "keep-crds.yaml"))
    (target / "install.yaml").write_text(f"# jobferry {version}\n{first}{rendered}---\n{last}")


def bill_of_materials(target, scratch, version, built):
    """Lists the wheel and what it installs, at the versions that the image gets."""
    check_call([sys.executable, "-m", "venv", "--without-pip", scratch / "env"])
    python, constraints = scratch / "env/bin/python", ROOT / "constraints.txt"
    check_call([*PIP, "--python", python, "install", "--no-compile", "-c", constraints, f"{built}[aws]"])
    shown = check_output([scratch / "env/bin/jobferry", "--version"], text=True).split()[-1]
    if shown != version:
        sys.exit(f"The wheel is of version {shown}, and not {version}")
    # It would name this machine's folder as the wheel's origin.
    for note in scratch.glob("env/lib/*/site-packages/jobferry-*/direct_url.json"):
        note.unlink()
    options = (
        "--pyproject",
        ROOT / "pyproject.toml",
        "--output-reproducible",
        "-o",
        target / f"jobferry-{version}.cdx.json",
    )
    check_call([sys.executable, "-m", "cyclonedx_py", "environment", python, *options])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--image", required=True, help="the image's name, without a tag")
    parser.add_argument("--tag", default="", help="the Git tag, which must be v and the version")
    parser.add_argument("--into", type=Path, required=True)
    given = parser.parse_args()
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    if given.tag not in ("", f"v{version}"):
        sys.exit(f"The tag is {given.tag}, but pyproject.toml has version {version}")
    with tempfile.TemporaryDirectory() as folder:
        scratch, target = Path(folder), Path(folder, "files")
        target.mkdir()
        chart_and_manifest(target, scratch, version, given.image)
        bill_of_materials(target, scratch, version, wheel(target))
        sums = [
            f"{hashlib.sha256(one.read_bytes()).hexdigest()}  {one.name}\n"
            for one in sorted(target.iterdir())
        ]
        (target / "SHA256SUMS").write_text("".join(sums))
        shutil.copytree(target, given.into / version, dirs_exist_ok=True)
    print(given.into / version)


if __name__ == "__main__":
    main()
