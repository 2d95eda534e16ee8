"""Whether node and gateway install on 64-bit Raspberry Pi OS with no compiler: `python -m benchmarks.aarch64_wheels`.

uv resolves each install for the Pi's Python and platform, from wheels alone. It needs a package index, but neither a
Pi nor an emulator, and runs none of what it finds. The exit status is 1 if any install does not resolve.
"""

import subprocess
import sys
import tomllib
from pathlib import Path

PROJECT = Path(__file__).parent.parent / "pyproject.toml"
# Each release's Python, and the newest wheel tag that both its glibc and uv know.
RELEASES = {"Bookworm": ("3.11", "manylinux_2_36"), "Trixie": ("3.13", "manylinux_2_40")}
INSTALLS = {"node": [], "gateway": ["--extra", "gateway"]}


def resolve(python, platform, extras):
    """A fitting wheel of each package, or None."""
    target = ["--python-version", python, "--python-platform", f"aarch64-{platform}", "--only-binary", ":all:"]
    command = [sys.executable, "-m", "uv", "pip", "compile", "--quiet", "--python", sys.executable, PROJECT]
    done = subprocess.run([*command, *extras, *target, "--format", "pylock.toml"], stdout=subprocess.PIPE, text=True)
    if done.returncode:
        return None
    return {
        f"{package['name']} {package['version']}": package["wheels"][-1]
        for package in tomllib.loads(done.stdout)["packages"]
    }


def main():
    print("| Raspberry Pi OS | Install | Packages | Download | With machine code, all aarch64 |\n|---|---|---|---|---|")
    failed = False
    for release, (python, platform) in RELEASES.items():
        for install, extras in INSTALLS.items():
            wheels = resolve(python, platform, extras)
            cells = "does not resolve | |"
            if wheels:
                megabytes = sum(wheel["size"] for wheel in wheels.values()) / 1e6
                native = [name for name, wheel in wheels.items() if "aarch64" in wheel["url"]]
                cells = f"{len(wheels)} | {megabytes:.0f} MB | {', '.join(native)}"
            failed |= not wheels
            print(f"| {release}, Python {python} | {install} | {cells} |")
    return failed


if __name__ == "__main__":
    sys.exit(main())
