import ntpath
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from vlmcap import VlmcapError, VlmcapWarning
from vlmcap.files.images import find_images, load_image


def transparent_palette():
    image = Image.new("P", (4, 4), 0)
    image.info["transparency"] = 0
    return image


@pytest.mark.parametrize(
    ("name", "image", "colour"),
    [
        ("cmyk.jpg", Image.new("CMYK", (4, 4), (0, 255, 255, 0)), (255, 0, 0)),
        ("palette.gif", Image.new("RGB", (4, 4), "blue").quantize(), (0, 0, 255)),
        ("palette.png", transparent_palette(), (255, 255, 255)),
        ("alpha.png", Image.new("RGBA", (4, 4), (0, 0, 0, 128)), (127, 127, 127)),
        ("grey-alpha.png", Image.new("LA", (4, 4), (0, 0)), (255, 255, 255)),
        ("scan.png", Image.fromarray(np.full((4, 4), 16448, np.uint16)), (64, 64, 64)),
        ("scan.tif", Image.fromarray(np.full((4, 4), 16448, ">u2")), (64, 64, 64)),
        ("wide.tif", Image.fromarray(np.full((4, 4), 16448, np.int32)), (64, 64, 64)),
        ("float.tif", Image.fromarray(np.full((4, 4), 0.25, np.float32)), (64, 64, 64)),
        ("fax.tif", Image.new("1", (4, 4), 1), (255, 255, 255)),
    ],
)
def test_every_mode_keeps_its_colour(name, image, colour):
    image.save(name)
    assert load_image(Path(name)).getpixel((1, 1)) == pytest.approx(colour, abs=2)


def test_exif_rotation_comes_first_and_rotate_is_clockwise():
    image, exif = Image.new("RGB", (4, 2)), Image.Exif()
    image.putpixel((0, 0), (255, 0, 0))
    exif[0x0112] = 6
    image.save("phone.png", exif=exif)
    assert (
        load_image(Path("phone.png")).getpixel((1, 0))
        == load_image(Path("phone.png"), rotate=90).getpixel((3, 1))
        == (255, 0, 0)
    )


@pytest.mark.parametrize("side", [21_000, 100_000])
def test_a_huge_image_is_refused_from_its_header(side):
    Image.new("L", (1, 1)).save("huge.png")
    data = Path("huge.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    with pytest.raises(VlmcapError, match="400 megapixels"):
        load_image(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])


def test_a_file_that_was_cut_short_is_named(root):
    with pytest.raises(VlmcapError, match=r"half\.jpg could not be read"):
        load_image((root / "data/photos/cat.jpg").read_bytes()[:5000], name="half.jpg")


def test_finding_images():
    for name in ("in/b/1.JPG", "in/a/1.jpg", "in/._1.jpg", "in/notes.txt", "empty/notes.txt"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    assert list(find_images("in")) == list(find_images(["in/b", "in/a"])) == ["a/1.jpg", "b/1.JPG"]
    with pytest.raises(VlmcapError, match="no images in empty"):
        find_images("empty")


def test_a_phones_heic_is_read_upright():
    image, exif = Image.new("RGB", (64, 32), "red"), Image.Exif()
    image.paste("blue", (32, 0, 64, 32))
    exif[0x0112] = 6
    image.save("phone.heic", exif=exif.tobytes(), quality=95)
    upright = load_image(find_images(".")["phone.heic"])
    assert (upright.size, upright.format) == ((32, 64), "HEIF")
    assert upright.getpixel((16, 8)) == pytest.approx((255, 0, 0), abs=8)


def test_pages_and_frames_are_never_dropped_silently():
    red, blue = (Image.new("RGB", (8, 8), colour) for colour in ("red", "blue"))
    for name in ("letter.tif", "moving.gif", "depth.mpo"):
        red.save(name, save_all=True, append_images=[blue])
    with pytest.raises(VlmcapError, match=r"letter\.tif has 2 pages"):
        load_image(Path("letter.tif"))
    with pytest.warns(VlmcapWarning, match="first frame"):
        load_image(Path("moving.gif"))
    thumbnail = blue.resize((2, 2))
    thumbnail.encoderinfo = {"tiffinfo": {254: 1}}
    red.save("scan.tif", save_all=True, append_images=[thumbnail])
    for name in ("scan.tif", "depth.mpo"):
        assert load_image(Path(name)).getpixel((4, 4)) == pytest.approx((255, 0, 0), abs=2)


def test_images_on_two_drives_are_named_by_their_whole_paths(pictures, monkeypatch):
    files = sorted(pictures(2).iterdir())
    monkeypatch.setattr("os.path.commonpath", lambda paths: ntpath.commonpath(["C:/scans", "D:/scans"]))
    assert find_images(files) == {path.as_posix(): path for path in files}
