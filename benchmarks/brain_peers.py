"""One peer of `probseg brain segment`, at its tutorial's settings: brain_peers.py PEER IMAGE MASK LABELS.

Run it in an environment with antspyx, nipy, dipy, SimpleITK, scikit-learn and nibabel. It writes the labels in
ascending order of intensity.
"""

import sys


def atropos(image, mask, output):
    import ants

    inside = ants.image_read(mask)
    corrected = ants.n4_bias_field_correction(ants.image_read(image), inside)
    found = ants.atropos(corrected, inside, i="Kmeans[3]", m="[0.2,1x1x1]", c="[5,0]")
    ants.image_write(found["segmentation"], output)


def mixture(image, mask, output):
    import numpy as np
    import SimpleITK as sitk
    from sklearn.mixture import GaussianMixture

    scan, inside = sitk.ReadImage(image, sitk.sitkFloat32), sitk.ReadImage(mask, sitk.sitkUInt8)
    n4 = sitk.N4BiasFieldCorrectionImageFilter()
    n4.Execute(sitk.Shrink(scan, [4] * 3), sitk.Shrink(inside, [4] * 3))
    corrected = sitk.GetArrayFromImage(scan) / np.exp(sitk.GetArrayFromImage(n4.GetLogBiasFieldAsImage(scan)))
    labels = sitk.GetArrayFromImage(inside)
    model = GaussianMixture(3, random_state=0)
    classes = model.fit_predict(corrected[labels > 0][:, None])
    labels[labels > 0] = 1 + model.means_.ravel().argsort().argsort()[classes]
    result = sitk.GetImageFromArray(labels)
    result.CopyInformation(scan)
    sitk.WriteImage(result, output)


def on_arrays(classify):
    def peer(image, mask, output):
        import nibabel

        scan = nibabel.load(image)
        labels = classify(scan.get_fdata(), nibabel.load(mask).get_fdata() > 0)
        nibabel.save(nibabel.Nifti1Image(labels.astype("u1"), scan.affine), output)

    return peer


@on_arrays
def nipy(values, mask):
    from nipy.algorithms.segmentation import BrainT1Segmentation

    return BrainT1Segmentation(values, mask=mask, model="3k", niters=25, beta=0.5).label


@on_arrays
def dipy(values, mask):
    from dipy.segment.tissue import TissueClassifierHMRF

    return TissueClassifierHMRF(verbose=False).classify(values * mask, 3, 0.1)[1]


PEERS = {"N4 + Atropos": atropos, "N4 + mixture": mixture, "nipy": nipy, "DIPY": dipy}

if __name__ == "__main__":
    PEERS[sys.argv[1]](*sys.argv[2:])
