"""JPEG, PNG, BMP and TIFF, as (row, column) or (row, column, channel), the way up that a viewer shows them."""

import zlib
from pathlib import Path
from typing import IO, Any

import numpy as np
import PIL.Image
from PIL import ImageOps

from probseg.errors import InputError
from probseg.io.assembly import storable
from probseg.io.choices import choose_volume
from probseg.io.guards import MAX_PIXELS, ignoring_warnings
from probseg.io.origin import Origin
from probseg.io.paths import ending
from probseg.io.photo_checks import JPEG, load_whole
from probseg.space import Grid, Image, LabelMap

CHANNELS = {2: ("L", "A"), 3: ("R", "G", "B"), 4: ("R", "G", "B", "A")}
_KEPT_MODES = ("L", "LA", "RGB", "RGBA", "I", "F", "I;16", "I;16B", "I;16L")
_BITS_PER_SAMPLE, _PHOTOMETRIC, _ORIENTATION, _PLANAR, _SAMPLE_FORMAT = 258, 262, 274, 284, 339
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF")


def read(path: Path, as_labels: bool = False) -> Image:
    """With `as_labels`, a palette image gives its indices and a JPEG mask is cut at half its range."""
    # Given a name rather than a file, Pillow maps a grey TIFF into memory, and scrambles one that is turned.
    with ignoring_warnings("PIL"), path.open("rb") as file, _open(path, file) as picture:
        pages = getattr(picture, "n_frames", 1) if picture.format in ("TIFF", "PNG") else 1
        page = choose_volume(path, pages, f"has {pages} pages")
        picture.seek(page)
        if picture.width * picture.height > MAX_PIXELS:
            raise _too_large(path)
        deep = _is_deep(path, picture)
        load_whole(path, picture)
        data = _deep_pixels(path, picture, page) if deep else pixels(picture, as_labels)
        if as_labels and picture.format in JPEG:
            data = _without_ringing(path, data)
    grid = Grid(data.shape[:2], np.eye(4), "px", Origin((path.absolute(),)))
    return Image(data, grid, CHANNELS[data.shape[2]] if data.ndim == 3 else ())


def _too_large(path: Path) -> InputError:
    return InputError(f"{path}: the header claims more than the limit of {MAX_PIXELS:,} pixels; scale it down.")


def _open(path: Path, file: IO[bytes]) -> PIL.Image.Image:
    try:
        with PIL.Image.open(file, formats=_FORMATS) as picture:
            picture.verify()  # a PNG's checksums, which decoding skips
        return PIL.Image.open(file, formats=_FORMATS)
    except PIL.Image.DecompressionBombError:
        raise _too_large(path) from None
    except PIL.UnidentifiedImageError:
        raise InputError(
            f"{path} is damaged or is not a JPEG, PNG, BMP or TIFF image of a kind that probseg reads. "
            "Export it again, with 8 or 16 bits per value."
        ) from None


def pixels(picture: PIL.Image.Image, as_labels: bool = False) -> np.ndarray:
    """The upright values of a Pillow image: grey or RGB, with alpha if it has that channel."""
    picture.load()
    if as_labels and picture.mode in ("1", "L") and getattr(picture, "tag_v2", {}).get(_PHOTOMETRIC) == 0:
        picture = ImageOps.invert(picture)  # ImageJ and tifffile show a mask's 0 as white, and Pillow reads it so
    if picture.getexif().get(_ORIENTATION, 1) != 1:
        picture = ImageOps.exif_transpose(picture)
    if as_labels and picture.mode == "P":
        picture = _indices_or_colours(picture)
    elif picture.mode not in _KEPT_MODES:
        picture = picture.convert({"1": "L", "PA": "RGBA"}.get(picture.mode, "RGB"))
    data = np.array(picture)
    return data.astype(data.dtype.newbyteorder("="), copy=False)


def _indices_or_colours(picture: PIL.Image.Image) -> PIL.Image.Image:
    """A palette's indices are labels, unless an editor has sorted it so that black or clear is no longer first."""
    coloured = picture.convert("RGBA")
    indices, colours = np.asarray(picture), np.asarray(coloured)
    blank = ~colours[..., :3].any(axis=2) if colours[..., 3].all() else colours[..., 3] == 0
    return coloured if blank.any() and indices[blank].all() else picture


def _is_deep(path: Path, picture: Any) -> bool:
    """Pillow cuts 16-bit colour to 8 bits, and mistakes the sign or byte order of some grey TIFFs."""
    colour = picture.mode in ("RGB", "RGBA")
    if picture.format != "TIFF":
        return colour and picture.format == "PNG" and ";16" in str(picture.tile[0].args)
    tags = picture.tag_v2
    bits = max(tags.get(_BITS_PER_SAMPLE, (8,)))
    if bits > 8 and picture.mode in ("RGB", "RGBA", "CMYK") and (not colour or tags.get(_PLANAR) == 2):
        raise InputError(f"{path} has 16-bit colour in separate planes or as CMYK; save it as interleaved RGB, or PNG.")
    return bits > (8 if colour else 16) or set(tags.get(_SAMPLE_FORMAT, (1,))) != {1}


def _deep_pixels(path: Path, picture: PIL.Image.Image, page: int) -> np.ndarray:
    import cv2

    level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # it warns of every tag new to it
    found, pages = cv2.imdecodemulti(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED, range=(page, page + 1))
    cv2.utils.logging.setLogLevel(level)
    if not found:
        raise ValueError("its pixels cannot be decoded")
    data = pages[0] if pages[0].ndim == 2 else pages[0][..., [2, 1, 0, 3][: len(picture.mode)]]
    turn = picture.getexif().get(_ORIENTATION, 1) if picture.format == "PNG" else 1  # OpenCV turns a TIFF itself
    data = data.swapaxes(0, 1) if turn in (5, 6, 7, 8) else data
    return data[:: -1 if turn in (3, 4, 7, 8) else 1, :: -1 if turn in (2, 3, 6, 7) else 1]


def _without_ringing(path: Path, data: np.ndarray) -> np.ndarray:
    grey = data.max(axis=2) if data.ndim == 3 else data
    marked = grey >= 128
    blurred = np.count_nonzero((grey > 48) & (grey < 208))
    border = np.count_nonzero(marked[1:] != marked[:-1]) + np.count_nonzero(marked[:, 1:] != marked[:, :-1])
    if blurred > 3 * border or (grey.any() and not marked.any()):
        raise InputError(f"{path} is a JPEG that is not black and white, and JPEG alters labels; save it as PNG.")
    return marked.astype(np.uint8)


def write(value: Image | LabelMap, path: Path) -> None:
    """Write without loss; only an image, never labels, may go into a JPEG."""
    data, kind = storable(value), ending(path)
    if value.grid.ndim == 3:
        if value.grid.shape[2] != 1:
            raise InputError(f"A volume ({value.grid}) does not fit in a {kind} file; write .nii.gz or .nrrd.")
        data = data[:, :, 0].swapaxes(0, 1)  # a scan's first axis runs across the picture
    data = data[..., 0] if data.shape[2:] == (1,) else data
    if data.dtype.kind in "iu" and data.dtype not in ("u1", "u2") and 0 <= data.min() <= data.max() < 2**16:
        data = data.astype(np.uint16)
    lossy, tiff = kind in (".jpg", ".jpeg"), kind in (".tif", ".tiff")
    types = ("u1", "u2", "i4", "f4") if tiff and data.ndim == 2 else ("u1", "u2") if tiff or kind == ".png" else ("u1",)
    depths = (
        (1, 2, 3, 4) if data.dtype == "u1" and (tiff or kind == ".png") else (1, 3, 4) if len(types) > 1 else (1, 3)
    )
    if data.dtype not in types or (*data.shape, 1)[2] not in depths or (lossy and isinstance(value, LabelMap)):
        raise InputError(f"A {kind} file cannot hold these values ({data.dtype}) as they are; write .nii.gz or .nrrd.")
    if data.ndim == 3 and data.dtype == np.uint16:
        import cv2

        cv2.imencode(kind, data[..., [2, 1, 0, 3][: data.shape[2]]])[1].tofile(path)
    else:
        how: dict[str, Any] = {"quality": 95} if lossy else {"compress_level": 1, "compress_type": zlib.Z_RLE}
        PIL.Image.fromarray(np.ascontiguousarray(data)).save(path, **how)
