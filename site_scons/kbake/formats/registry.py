"""The list of the formats that belong to no library."""

from kbake.formats.interface import Format, Reader

FORMATS = (
    Format("kpack", "kbake.formats.kpack", Reader("kbake.formats.kpack_reader:Kpack", b"KPAK", (".kpack",))),
    Format("deb", "kbake.formats.deb", is_package=True),
    Format("rpm", "kbake.formats.rpm", is_package=True),
    Format("wheel", "kbake.formats.wheel", is_package=True),
)
