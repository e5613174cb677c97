# For `evaluate`: the SwAN paper's models, with scene attributes and with scene ids only, and
# SwAN's ablations.
name: leaderboard
arms:
  swan:    {cloud: swan,    label: SwAN}
  dnn:     {cloud: dnn,     label: DNN}
  dcn:     {cloud: dcn,     label: DCN}
  xdeepfm: {cloud: xdeepfm, label: xDeepFM}
  dcnv2:   {cloud: dcnv2,   label: DCN-v2}
  mmoe:    {cloud: mmoe,    label: MMoE}
  ple:     {cloud: ple,     label: PLE}
  hmoe:    {cloud: hmoe,    label: HMoE}
  star:    {cloud: star,    label: STAR}
  pepnet:  {cloud: pepnet,  label: PEPNet}
  hinet:   {cloud: hinet,   label: HiNet}
  dnn-id:     {cloud: dnn,     scene_input: id, label: DNN (id)}
  dcn-id:     {cloud: dcn,     scene_input: id, label: DCN (id)}
  xdeepfm-id: {cloud: xdeepfm, scene_input: id, label: xDeepFM (id)}
  dcnv2-id:   {cloud: dcnv2,   scene_input: id, label: DCN-v2 (id)}
  mmoe-id:    {cloud: mmoe,    scene_input: id, label: MMoE (id)}
  ple-id:     {cloud: ple,     scene_input: id, label: PLE (id)}
  hmoe-id:    {cloud: hmoe,    scene_input: id, label: HMoE (id)}
  star-id:    {cloud: star,    scene_input: id, label: STAR (id)}
  pepnet-id:  {cloud: pepnet,  scene_input: id, label: PEPNet (id)}
  hinet-id:   {cloud: hinet,   scene_input: id, label: HiNet (id)}
  no-srg:      {swan: {without: srg},           label: w/o SRG}
  no-aem:      {swan: {without: aem},           label: w/o AEM}
  no-cfr:      {swan: {without: cfr},           label: w/o CFR}
  no-variance: {swan: {without: variance_loss}, label: w/o variance loss}
  no-cosine:   {swan: {without: cosine_loss},   label: w/o cosine loss}
