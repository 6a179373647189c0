"""Debian's Environment Modules, moved to a folder of its own, with one module named demo."""

from jobferry.sandbox import debian
from jobferry.sandbox.directories import make_directory, write_file


def install(directory):
    """Return the lines for a login profile, which are bash's and export the function `module`."""
    programs = debian.unpack("modules", ["environment-modules"], directory / "modules")
    tclsh = write_file(
        directory / "tclsh",
        f"#!/bin/sh\nTCL_LIBRARY={_tcl_library(programs)} LD_LIBRARY_PATH={programs.env['LD_LIBRARY_PATH']}"
        f' PATH={programs.env["PATH"]} exec tclsh8.6 "$@"\n',
        0o755,
    )
    text = programs.find("usr/lib/**/modulecmd.tcl").read_text().replace("/usr/bin/tclsh8.6", str(tclsh))
    command = write_file(directory / "modulecmd.tcl", text.replace("/usr/lib/", f"{programs.root}/usr/lib/"))
    demo = make_directory(make_directory(directory / "modulefiles") / "demo")
    write_file(demo / "1.0", "#%Module\nsetenv TOOL demo\n")
    return f'export MODULEPATH={demo.parent}\neval "$({tclsh} {command} bash autoinit)"\n'


def _tcl_library(programs):
    """It is the host's own where the host has Tcl."""
    return next(programs.root.glob("usr/share/tcltk/tcl8.6"), "/usr/share/tcltk/tcl8.6")
