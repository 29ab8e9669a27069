"""Finding each word's pictures, and decoding them as a person sees them."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from neurodecode._core.labels import spelling

# Some of these need a plug-in for Pillow. They are listed so as to fail by name, not be skipped.
_SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".jxl"}
    | {".pbm", ".pcx", ".pgm", ".png", ".pnm", ".ppm", ".svg", ".tga", ".tif", ".tiff", ".webp"}
)
_SIXTEEN_BIT = 65535


def _visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))


def _is_picture(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and not path.is_dir()


def pictures_by_word(source: Any) -> dict[Any, list[Any]]:
    """Return each word's pictures, from a mapping or from a folder's subfolders and files."""
    if isinstance(source, Mapping):
        found = {word: list_pictures(items) for word, items in source.items()}
    elif isinstance(source, str | os.PathLike):
        found = {}
        for path in _visible(Path(source).expanduser()):
            if path.is_dir() or _is_picture(path):
                word = spelling(path.name if path.is_dir() else path.stem)
                found.setdefault(word, []).extend(list_pictures(path))
    else:
        raise TypeError(
            f"Give a folder, or a mapping of words to pictures; got {type(source).__name__}."
        )
    if not found:
        raise ValueError(f"There are no pictures in {source}. Give one subfolder for each word.")
    return found


def list_pictures(items: Any) -> list[Any]:
    """Flatten a picture, a folder of them or a list of either."""
    if isinstance(items, str | os.PathLike):
        path = Path(items).expanduser()
        if not path.exists():
            raise FileNotFoundError(f"The picture {path} does not exist. Check the path.")
        if not path.is_dir():
            return [path]
        return list_pictures(
            [item for item in _visible(path) if item.is_dir() or _is_picture(item)]
        )
    if isinstance(items, Image.Image):
        return [items]
    if isinstance(items, np.ndarray) and items.dtype.kind in "biuf":
        return list(items) if items.ndim == 4 else [items]
    if not hasattr(items, "__iter__"):
        raise TypeError(f"A picture is a path, a Pillow image or an array; got {items!r}.")
    return [picture for item in items for picture in list_pictures(item)]


def load_picture(source: Any, word: Any) -> Image.Image:
    """Return a picture upright, in 8-bit RGB, on white where it is transparent."""
    try:
        if isinstance(source, Path):
            with Image.open(source) as file:
                return _to_rgb(file)
        return _to_rgb(source if isinstance(source, Image.Image) else _from_array(source))
    except (OSError, ValueError, TypeError, SyntaxError, Image.DecompressionBombError) as error:
        name = source if isinstance(source, Path) else f"A picture of {word!r}"
        failure = OSError if isinstance(error, OSError) else ValueError
        raise failure(f"{name} cannot be read as a picture ({error}). Replace it.") from None


def _from_array(pixels: Any) -> Image.Image:
    if pixels.ndim not in (2, 3) or pixels.shape[2:] > (4,):
        raise ValueError(f"its shape is {pixels.shape}, not height x width x channels")
    white = {"b": 1, "f": 1}.get(pixels.dtype.kind, 255)
    if pixels.dtype.kind == "u" and pixels.dtype.itemsize == 2:
        white = _SIXTEEN_BIT
    if not 0 <= pixels.min() <= pixels.max() <= white:
        raise ValueError(f"its {pixels.dtype} values must lie from 0 to {white}")
    pixels = np.rint(pixels * (255 / white)).astype(np.uint8)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def _to_rgb(picture: Image.Image) -> Image.Image:
    picture = ImageOps.exif_transpose(picture)
    if picture.mode.startswith("I"):  # Pillow's own conversion clips these modes at 255
        picture = _from_array(np.asarray(picture).clip(0, _SIXTEEN_BIT).astype(np.uint16))
    elif picture.mode == "F" and np.max(np.asarray(picture)) <= 1:
        picture = _from_array(np.asarray(picture))
    if picture.has_transparency_data:
        white = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white, picture.convert("RGBA"))
    return picture.convert("RGB")
