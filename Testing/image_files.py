"""Simulated images in every format, written by nibabel and SimpleITK rather than by the product."""

import locale

import nibabel as nib
import numpy as np
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

LPS = np.diag([-1.0, -1, 1, 1])
ENDINGS = (".nii", ".nii.gz", "-2.nii.gz", ".mgz", ".nrrd", ".nhdr", ".mha", ".mhd", "-dicom")


def random_affine(rng, degrees=20):
    """Any axis order and direction, a little oblique, with voxels of 0.5 to 4 mm."""
    turn = Rotation.from_euler("xyz", rng.uniform(-degrees, degrees, 3), degrees=True).as_matrix()
    axes = np.eye(3)[rng.permutation(3)] * rng.choice([-1, 1], 3)
    return nib.affines.from_matvec(turn @ axes * rng.uniform(0.5, 4, 3), rng.uniform(-200, 200, 3))


def itk_image(array, affine):
    """A fourth axis becomes the components of a voxel."""
    image = sitk.GetImageFromArray(array.swapaxes(0, 2), isVector=array.ndim == 4)
    spacing = nib.affines.voxel_sizes(affine)
    image.SetSpacing(spacing.tolist())
    image.SetOrigin((LPS @ affine)[:3, 3].tolist())
    image.SetDirection(((LPS @ affine)[:3, :3] / spacing).ravel().tolist())
    return image


def save_as(stem, ending, array, affine):
    path = stem.with_name(stem.name + ending)
    path.parent.mkdir(parents=True, exist_ok=True)
    if ending == "-dicom":
        save_dicom(path, array, affine)
    elif ending == ".mgz":
        nib.save(nib.MGHImage(array, affine), path)
    elif ".nii" in ending:
        nib.save((nib.Nifti2Image if ending.startswith("-2") else nib.Nifti1Image)(array, affine), path)
    else:
        sitk.WriteImage(itk_image(array, affine), str(path), useCompression=ending != ".nhdr")
    return path


def save_dicom(folder, array, affine, series=1, first=0, **tags):
    """Whole numbers, in files whose names are in no order. They are returned in that of the slices."""
    folder.mkdir(exist_ok=True)
    to_lps, spacing = (LPS @ affine)[:3], nib.affines.voxel_sizes(affine)
    writer, files = sitk.ImageFileWriter(), []
    encoding = locale.setlocale(locale.LC_CTYPE)  # which ITK's writer resets
    writer.KeepOriginalImageUIDOn()
    for index, name in enumerate(np.random.default_rng(0).permutation(array.shape[2])):
        image = sitk.GetImageFromArray(array[..., index].T.astype(np.int16))
        image.SetSpacing(spacing[:2].tolist())
        fields = {
            "0008|0060": "CT",
            "0020|000e": f"2.25.{series}",
            "0020|0013": str(first + index + 1),
            "0020|0032": "\\".join(f"{part:.6f}" for part in to_lps @ (0, 0, index, 1)),
            "0020|0037": "\\".join(f"{part:.8f}" for part in (to_lps[:, :2] / spacing[:2]).T.ravel()),
        }
        for key, value in (fields | tags).items():
            image.SetMetaData(key, value)
        files.append(folder / f"{series}-{first + name}.dcm")
        writer.SetFileName(str(files[-1]))
        writer.Execute(image)
    locale.setlocale(locale.LC_CTYPE, encoding)
    return files


def save_segments(path, affine, *layers, **fields):
    """Each layer maps names to (value, mask), as Slicer stores them."""
    arrays = [sum(value * mask.astype(np.uint16) for value, mask in layer.values()) for layer in layers]
    image = itk_image(np.stack(arrays, -1) if len(arrays) > 1 else arrays[0], affine)
    listed = [(at, name, value) for at, layer in enumerate(layers) for name, (value, _) in layer.items()]
    for index, (layer, name, value) in enumerate(listed):
        own = {"ID": f"id{index}", "Name": name, "Layer": layer, "LabelValue": value, "Color": "1 0 0.5"}
        fields |= {f"Segment{index}_{key}": text for key, text in own.items()}
    for key, value in fields.items():
        image.SetMetaData(key, str(value))
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(image, str(path), useCompression=True)
    return path


def box(start, stop, shape=(12, 10, 8)):
    """A slab across the first axis."""
    mask = np.zeros(shape, bool)
    mask[start:stop, 2:8, 2:6] = True
    return mask
