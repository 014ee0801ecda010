"""DICOM files, written with pydicom, under names that say nothing of their order."""

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid

ROOT = "1.2.826.0.1.3680043.8.498"


def dataset(pixels, series, kind=uid.CTImageStorage, **tags):
    header = Dataset()
    header.file_meta = FileMetaDataset()
    header.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    header.SOPClassUID, header.SOPInstanceUID, header.Modality = kind, uid.generate_uid(), "CT"
    header.SeriesInstanceUID, header.SeriesNumber = f"{ROOT}.{series}", series
    header.set_pixel_data(np.int16(pixels), "MONOCHROME2", 16, generate_instance_uid=False)
    header.update(tags)
    return header


def item(**tags):
    element = Dataset()
    element.update(tags)
    return [element]


def numbers(values):
    return np.round(values, 6).ravel().tolist()


def plane_of(image):
    return numbers(image.spacing[1::-1]), numbers((image.axes / image.spacing).T[:2])


def write_series(folder, image, series=1, places=None, **tags):
    """One file a slice, with no suffix. `places` are the slices' indices along the image's third axis."""
    folder.mkdir(parents=True, exist_ok=True)
    (spacing, directions), files = plane_of(image), []
    places = range(len(image.voxels)) if places is None else places
    names = np.random.default_rng(series).permutation(len(places)) + len(list(folder.iterdir()))
    for pixels, place, name in zip(image.voxels, places, names, strict=False):
        position = numbers(image.to_world(np.array([0, 0, place])))
        geometry = {"PixelSpacing": spacing, "ImageOrientationPatient": directions, "ImagePositionPatient": position}
        files.append(folder / f"IM{name}")
        dataset(pixels, series, **geometry, **tags).save_as(files[-1], enforce_file_format=True)
    return files


def write_frames(path, image, series=1):
    """One enhanced CT file, with its frames shuffled."""
    (spacing, directions), order = plane_of(image), np.random.default_rng(0).permutation(len(image.voxels))
    shared = item(
        PixelMeasuresSequence=item(PixelSpacing=spacing),
        PlaneOrientationSequence=item(ImageOrientationPatient=directions),
    )
    positions = (numbers(image.to_world(np.array([0, 0, index]))) for index in order)
    each = [item(PlanePositionSequence=item(ImagePositionPatient=position))[0] for position in positions]
    groups = {"SharedFunctionalGroupsSequence": shared, "PerFrameFunctionalGroupsSequence": each}
    dataset(image.voxels[order], series, uid.EnhancedCTImageStorage, **groups).save_as(path, enforce_file_format=True)
    return path
