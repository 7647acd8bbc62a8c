"""The napari plugin. `napari.yaml` lists what it adds; nothing else in probseg imports it, napari or Qt."""
