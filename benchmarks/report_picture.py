"""Save a picture of the HTML report on public wheels, one of which lost its optimization. It needs Chromium."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import downloads
import shipway

PLATFORMS = ("manylinux2014_x86_64", "win_amd64", "macosx_11_0_arm64")
OFFLINE = ("--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update")

if __name__ == "__main__":
    report = shipway.check([downloads.wheel("propcache==0.5.3", platform) for platform in PLATFORMS])
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "report.html")
        page.write_text(report.render("html"), encoding="utf-8")
        options = ["--headless", *OFFLINE, "--hide-scrollbars", "--window-size=1000,685", f"--user-data-dir={folder}"]
        # Chromium refuses to start its sandbox as root.
        options += ["--no-sandbox"] * (sys.platform == "linux" and os.geteuid() == 0)
        picture = f"--screenshot={Path(sys.argv[1]).resolve()}"
        subprocess.run(["chromium", *options, picture, page.as_uri()], check=True, capture_output=True)
