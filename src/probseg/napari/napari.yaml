name: probseg
display_name: probseg
categories: [Segmentation, IO]
contributions:
  commands:
    - {id: probseg.read, title: Open with probseg, python_name: "probseg.napari.reader:get_reader"}
    - {id: probseg.brain, title: Brain tissues, python_name: "probseg.napari.methods:BrainPanel"}
    - {id: probseg.texture, title: Texture, python_name: "probseg.napari.methods:TexturePanel"}
    - {id: probseg.skin, title: Skin lesion, python_name: "probseg.napari.methods:SkinPanel"}
    - {id: probseg.walker, title: Random walker, python_name: "probseg.napari.walker:WalkerPanel"}
  readers:
    - command: probseg.read
      accepts_directories: true
      filename_patterns: [
        "*.nii.gz", "*.nii", "*.hdr.gz", "*.hdr", "*.img.gz", "*.img",
        "*.mgz", "*.mgh.gz", "*.mgh", "*.mnc.gz", "*.mnc",
        "*.nrrd", "*.nhdr", "*.mha", "*.mhd", "*.dcm", "*.dicom", "*.ima",
        "*.jpg", "*.jpeg", "*.png", "*.bmp", "*.tif", "*.tiff",
      ]
  widgets:
    - {command: probseg.brain, display_name: Brain tissues}
    - {command: probseg.texture, display_name: Texture}
    - {command: probseg.skin, display_name: Skin lesion}
    - {command: probseg.walker, display_name: Random walker}
