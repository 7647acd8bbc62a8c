"""DICOM: image series and multi-frame files, segmentations and structure sets."""
