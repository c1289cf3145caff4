"""Builds for `baton --deploy`, and the client's side of deltas (RFC 9842)."""

import base64
import hashlib
import io
import random
import shutil
import tarfile

import zstandard

from .system import write

ASSETS = ("--immutable", "/assets/**")
YEAR = "max-age=31536000, immutable"


def script(version, lines=400, seed=0):
    """Text that compresses only so far, and differs from its other versions in one line."""
    generator = random.Random(seed)
    return "".join(f"// {generator.getrandbits(128):x}\n" for _ in range(lines)) + f"// {version}\n"


def app(version):
    return {"index.html": f"page {version}", f"assets/index-hash000{version}.js": script(version)}


def entry(name, content=None, **attributes):
    """For `tar_of`. Without content, it needs a `type`."""
    info = tarfile.TarInfo(name)
    info.size = len(content or b"")
    for key, value in attributes.items():
        setattr(info, key, value)
    return info, content and io.BytesIO(content)


def tar_of(*entries, compression="", **options):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=f"w:{compression}", **options) as tar:
        for info, content in entries:
            tar.addfile(info, content)
    return buffer.getvalue()


def holding(dictionary):
    """The fields of a browser that has this text as a dictionary."""
    digest = base64.b64encode(hashlib.sha256(dictionary.encode()).digest()).decode()
    return {"Accept-Encoding": "gzip, br, zstd, dcb, dcz", "Available-Dictionary": f":{digest}:"}


def apply_delta(delta, dictionary):
    known = dictionary.encode()
    assert delta[:40] == b"\x5e\x2a\x4d\x18\x20\0\0\0" + hashlib.sha256(known).digest()
    raw = zstandard.ZstdCompressionDict(known, dict_type=zstandard.DICT_TYPE_RAWCONTENT)
    window = max(8 << 20, len(known) * 5 // 4)
    assert zstandard.get_frame_parameters(delta[40:]).window_size <= window
    return zstandard.ZstdDecompressor(dict_data=raw).decompress(delta[40:]).decode()


class Target:
    def __init__(self, baton):
        self.baton = baton
        self.path = baton.folder / "www" / "site"
        self.store = baton.folder / "www" / ".site.baton"
        self.build = baton.folder / "dist"
        self.path.parent.mkdir()

    def write_build(self, files):
        shutil.rmtree(self.build, ignore_errors=True)
        self.build.mkdir()
        for name, content in files.items():
            write(self.build / name, content)
        return self.build

    def try_deploy(self, files, *flags, **options):
        """`files` maps names to contents, or is a tar, or is None for the last build."""
        if isinstance(files, bytes):
            with write(self.baton.folder / "build.tar", files).open("rb") as tar:
                return self.baton.run("--deploy", "-", self.path, *flags, stdin=tar, **options)
        if files is not None:
            self.write_build(files)
        return self.baton.run("--deploy", self.build, self.path, *flags, **options)

    def deploy(self, files, *flags, **options):
        return self._report(self.try_deploy(files, *flags, **options))

    def roll_back(self, *flags):
        return self._report(self.baton.run("--rollback", self.path, *flags))

    def releases(self):
        """Their numbers, and that of the live one."""
        lines = self._report(self.baton.run("--releases", self.path)).splitlines()
        [live] = (int(line.split()[0]) for line in lines if "(live)" in line)
        return [int(line.split()[0]) for line in lines], live

    def read(self, name):
        return (self.path / name).read_text()

    def serve(self, **site):
        return self.baton.serve(site={"root": self.path, **site})

    @staticmethod
    def _report(result):
        assert result.returncode == 0, result.output
        return result.stdout
