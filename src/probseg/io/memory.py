"""Images that are already in memory: arrays, and those of nibabel, SimpleITK and Pillow."""

import io
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np

from probseg.errors import InputError
from probseg.io import nifti_fields
from probseg.io.assembly import LPS, assemble, completed, parse_record, storable
from probseg.io.nifti import nifti_header
from probseg.io.origin import Origin
from probseg.space import Grid, Image, LabelMap

Spacing = Sequence[float] | np.ndarray | float | None


def library_of(source: Any) -> str | None:
    """The library whose image `source` is, found without importing any."""
    packages = {kind.__module__.partition(".")[0] for kind in type(source).__mro__}
    return next((name for name in ("nibabel", "SimpleITK", "PIL") if name in packages), None)


def channel_names(count: int) -> tuple[str, ...]:
    """Three or four unnamed channels are taken for colours."""
    return tuple("RGBA"[:count]) if count in (3, 4) else tuple(f"channel_{index}" for index in range(count))


def numbers(source: Any) -> np.ndarray:
    """`source` as an array of real numbers in native byte order."""
    if isinstance(source, np.ndarray) and np.any(getattr(source, "mask", False)):
        raise InputError("The array is masked, and its mask would be lost; pass its data, and the mask as `mask`.")
    try:
        data = np.asarray(source)
    except ValueError:
        data = np.asarray(None)
    if data.dtype.kind not in "biuf":
        given = f"an array of {data.dtype}" if isinstance(source, np.ndarray) else f"a {type(source).__name__}"
        raise InputError(f"Expected a path, an image or an array of real numbers, but got {given}.")
    return data.astype(data.dtype.newbyteorder("="), copy=False)


def from_array(source: Any, spacing: Spacing, channel_axis: int | None) -> Image:
    data = numbers(source)
    axes = np.size(spacing) if np.ndim(spacing) else None  # type: ignore[arg-type]
    if channel_axis is None and axes == data.ndim - 1 and axes >= 2:
        channel_axis = -1 if data.shape[-1] in (3, 4) and axes == 2 else None
    if channel_axis is not None:
        if not -data.ndim <= channel_axis < data.ndim:
            raise InputError(f"channel_axis is {channel_axis}, but the array's shape is {data.shape}.")
        data = np.moveaxis(data, channel_axis, -1)
        return Image(data, Grid.regular(data.shape[:-1], spacing), channel_names(data.shape[-1]))  # type: ignore[arg-type]
    if data.ndim == 3 and data.shape[2] in (3, 4) and axes is None:
        raise InputError(
            f"An array of shape {data.shape} may be a colour photograph or a thin volume; use "
            "probseg.load(array, channel_axis=-1) for a photograph, or give a spacing of three numbers for a volume."
        )
    return Image(data, Grid.regular(data.shape, spacing))  # type: ignore[arg-type]


def from_library(source: Any, as_labels: bool = False, like: Grid | None = None) -> Image | LabelMap:
    if library_of(source) == "PIL":
        from probseg.io.photos import CHANNELS, pixels

        data = pixels(source, as_labels)
        return Image(data, Grid.regular(data.shape[:2]), CHANNELS[data.shape[2]] if data.ndim == 3 else ())
    return _from_nibabel(source) if library_of(source) == "nibabel" else _from_simpleitk(source, like)


def _from_nibabel(image: Any) -> Image | LabelMap:
    what = "The nibabel image"
    if getattr(image, "affine", None) is None:
        raise InputError(f"{what} has no affine; give it one, or pass its array with a spacing.")
    affine, geometry = np.array(image.affine, float), None
    record: dict[str, Any] = {}
    if hasattr(image.header, "get_sform"):
        geometry = nifti_fields.geometry_of(nifti_fields.parse_header(image.header.binaryblock))
        stated = nifti_fields.affine_of(what, geometry, image.shape[:3])
        affine[:3] *= nifti_fields.millimetres_per_unit(geometry)
        affine, geometry = (stated, geometry) if np.allclose(stated, affine, rtol=1e-6, atol=1e-6) else (affine, None)
        for extension in image.header.extensions:
            record = record or parse_record(extension.content.rstrip(b"\0"))
    files = tuple(holder.filename for holder in image.file_map.values() if holder.filename)
    return assemble(what, numbers(image.dataobj), affine, Origin(files, nifti=geometry), record)


def _from_simpleitk(image: Any, like: Grid | None) -> Image | LabelMap:
    import SimpleITK

    ndim, components = image.GetDimension(), image.GetNumberOfComponentsPerPixel()
    axes = np.reshape(image.GetDirection(), (ndim, ndim)) * image.GetSpacing()
    affine = completed(axes[:3, :3], np.array(image.GetOrigin()[:3]))
    data = numbers(SimpleITK.GetArrayFromImage(image))
    # ITK gives a photograph no geometry, except for a spacing from its print resolution, which is not its scale.
    unplaced = image.GetDirection() == (1, 0, 0, 1) and not any(image.GetOrigin())
    if unplaced and (image.GetSpacing() == (1, 1) or components in (3, 4) or (like is not None and like.unit == "px")):
        return from_array(data, None, -1 if components > 1 else None)
    if components == 1:
        return assemble("The SimpleITK image", data.T, LPS @ affine, Origin())
    data = np.moveaxis(data.T, 0, -1)
    return Image(data, Grid(data.shape[:-1], LPS @ affine), channel_names(components))


def to_nibabel(value: Image | LabelMap) -> Any:
    """A nibabel NIfTI image with the header that `write_image` would write; channels are its fourth axis."""
    import nibabel

    data = storable(value)
    content = nifti_header(value.grid, data.dtype, getattr(value, "channels", ()), names=getattr(value, "names", None))
    kind = nibabel.Nifti1Image if nifti_fields.parse_header(content)["sizeof_hdr"] == 348 else nibabel.Nifti2Image
    header = kind.header_class.from_fileobj(io.BytesIO(content))
    return kind(data.reshape(header.get_data_shape()), header.get_best_affine(), header)


def to_simpleitk(value: Image | LabelMap) -> Any:
    """A SimpleITK image at the same place in space; channels are a pixel's components."""
    if find_spec("SimpleITK") is None:
        raise InputError("to_simpleitk needs SimpleITK; install it with: pip install simpleitk")
    import SimpleITK

    data, grid = storable(value), value.grid
    is_vector = data.ndim > grid.ndim
    if grid.unit == "px" and grid.ndim == 2:
        return SimpleITK.GetImageFromArray(data, isVector=is_vector)
    affine = LPS @ grid.affine
    ndim = 2 if grid.ndim == 2 and not affine[2, (0, 1, 3)].any() else 3
    data = data[:, :, None] if ndim > grid.ndim else data
    image = SimpleITK.GetImageFromArray(data.transpose(*range(ndim)[::-1], *range(ndim, data.ndim)), isVector=is_vector)
    spacing = np.linalg.norm(affine[:ndim, :ndim], axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((affine[:ndim, :ndim] / spacing).ravel().tolist())
    image.SetOrigin(affine[:ndim, 3].tolist())
    return image
