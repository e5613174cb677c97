# A scene's items are unrelated to users' preferences in it, so SwAN can learn nothing about a
# scene from scenes with similar items.
name: unrelated-scenes
scenes: {relatedness: 0}
arms:
  swan:   {cloud: swan, label: SwAN}
  no-srg: {swan: {without: srg}, label: w/o SRG}
  ple:    {cloud: ple, label: PLE}
