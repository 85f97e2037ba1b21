# Cards for `--gpu`. A name matches whatever its case, spacing, maker or form factor, with or without its `gb`.
#
#   gib              the total that CUDA or HIP reports, without the driver's reserve
#   bandwidth_gb_s   the maker's figure for the memory of the fastest form factor
#   per_machine      the most of them that one server can use, if that is not 8
#   common           `size` gives it full rows even if no card is named

cards:
  # Totals from published start-up logs.
  T4: {gb: 16, gib: 14.56, capability: "7.5", bandwidth_gb_s: 320}
  L4: {gb: 24, gib: 22.03, capability: "8.9", bandwidth_gb_s: 300, common: true}
  A10G: {gb: 24, gib: 22.06, capability: "8.6", bandwidth_gb_s: 600}
  RTX 3090: {gb: 24, gib: 23.57, capability: "8.6", bandwidth_gb_s: 936}
  RTX 4090: {gb: 24, gib: 23.52, capability: "8.9", bandwidth_gb_s: 1008, common: true}
  RTX 5090: {gb: 32, gib: 31.36, capability: "12.0", bandwidth_gb_s: 1792, common: true}
  L40S: {gb: 48, gib: 44.42, capability: "8.9", bandwidth_gb_s: 864, common: true}
  A100 40GB: {gb: 40, gib: 39.5, capability: "8.0", bandwidth_gb_s: 1555}
  A100 80GB: {gb: 80, gib: 79.15, capability: "8.0", bandwidth_gb_s: 2039, aliases: [A800], common: true}
  H100: {gb: 80, gib: 79.19, capability: "9.0", bandwidth_gb_s: 3350, aliases: [H800], common: true}
  H200: {gb: 141, gib: 139.81, capability: "9.0", bandwidth_gb_s: 4800, aliases: [H200 NVL], common: true}
  B200: {gb: 180, gib: 178.36, capability: "10.0", bandwidth_gb_s: 8000, common: true}
  RTX PRO 6000: {gb: 96, gib: 94.97, capability: "12.0", bandwidth_gb_s: 1792, common: true}
  GB10: {gb: 128, gib: 119.7, capability: "12.1", bandwidth_gb_s: 273, unified: true, per_machine: 1, aliases: [DGX Spark, Spark]}

  # The maker's size, less the reserve of a similar card above. Good to about 1%.
  V100 16GB: {gb: 16, gib: 15.77, capability: "7.0", bandwidth_gb_s: 900}
  V100 32GB: {gb: 32, gib: 31.73, capability: "7.0", bandwidth_gb_s: 900}
  A10: {gb: 24, gib: 22.06, capability: "8.6", bandwidth_gb_s: 600}
  A30: {gb: 24, gib: 23.5, capability: "8.0", bandwidth_gb_s: 933}
  A40: {gb: 48, gib: 44.4, capability: "8.6", bandwidth_gb_s: 696}
  L20: {gb: 48, gib: 44.4, capability: "8.9", bandwidth_gb_s: 864}
  L40: {gb: 48, gib: 44.4, capability: "8.9", bandwidth_gb_s: 864}
  H100 NVL: {gb: 94, gib: 93.1, capability: "9.0", bandwidth_gb_s: 3938}
  H20: {gb: 96, gib: 95.0, capability: "9.0", bandwidth_gb_s: 4000}
  H20-3e: {gb: 141, gib: 139.8, capability: "9.0", bandwidth_gb_s: 4800}  # nvidia-smi shows 143,771 MiB
  GH200: {gb: 96, gib: 94.5, capability: "9.0", bandwidth_gb_s: 4000, per_machine: 1}
  GB200: {gb: 186, gib: 184.0, capability: "10.0", bandwidth_gb_s: 8000, per_machine: 4}
  B300: {gb: 288, gib: 267.7, capability: "10.3", bandwidth_gb_s: 8000}
  GB300: {gb: 288, gib: 276.6, capability: "10.3", bandwidth_gb_s: 8000, per_machine: 4}  # nvidia-smi shows 284,208 MiB

  RTX A4000: {gb: 16, gib: 15.6, capability: "8.6", bandwidth_gb_s: 448}
  RTX A5000: {gb: 24, gib: 23.55, capability: "8.6", bandwidth_gb_s: 768}
  RTX A6000: {gb: 48, gib: 47.4, capability: "8.6", bandwidth_gb_s: 768}
  RTX 4000 Ada: {gb: 20, gib: 19.55, capability: "8.9", bandwidth_gb_s: 360}
  RTX 5000 Ada: {gb: 32, gib: 31.47, capability: "8.9", bandwidth_gb_s: 576}
  RTX 6000 Ada: {gb: 48, gib: 47.4, capability: "8.9", bandwidth_gb_s: 960}
  RTX PRO 2000: {gb: 16, gib: 15.47, capability: "12.0", bandwidth_gb_s: 288}
  RTX PRO 4000: {gb: 24, gib: 23.43, capability: "12.0", bandwidth_gb_s: 672}
  RTX PRO 4500: {gb: 32, gib: 31.37, capability: "12.0", bandwidth_gb_s: 896}
  RTX PRO 5000: {gb: 48, gib: 47.27, capability: "12.0", bandwidth_gb_s: 1344}
  RTX PRO 5000 72GB: {gb: 72, gib: 71.1, capability: "12.0", bandwidth_gb_s: 1344}  # nvidia-smi shows 73,415 MiB

  RTX 3060: {gb: 12, gib: 11.63, capability: "8.6", bandwidth_gb_s: 360}
  RTX 3080: {gb: 10, gib: 9.65, capability: "8.6", bandwidth_gb_s: 760}
  RTX 3090 Ti: {gb: 24, gib: 23.55, capability: "8.6", bandwidth_gb_s: 1008}
  RTX 4060 Ti 16GB: {gb: 16, gib: 15.58, capability: "8.9", bandwidth_gb_s: 288}
  RTX 4070: {gb: 12, gib: 11.6, capability: "8.9", bandwidth_gb_s: 504, aliases: [RTX 4070 Super, RTX 4070 Ti]}
  RTX 4070 Ti Super: {gb: 16, gib: 15.57, capability: "8.9", bandwidth_gb_s: 672}
  RTX 4080: {gb: 16, gib: 15.57, capability: "8.9", bandwidth_gb_s: 736, aliases: [RTX 4080 Super]}
  RTX 5060 Ti 16GB: {gb: 16, gib: 15.47, capability: "12.0", bandwidth_gb_s: 448}
  RTX 5070: {gb: 12, gib: 11.5, capability: "12.0", bandwidth_gb_s: 672}
  RTX 5070 Ti: {gb: 16, gib: 15.47, capability: "12.0", bandwidth_gb_s: 896}
  RTX 5080: {gb: 16, gib: 15.46, capability: "12.0", bandwidth_gb_s: 960}

  MI210: {gb: 64, gib: 63.98, gfx: gfx90a, bandwidth_gb_s: 1638}
  MI250X: {gb: 64, gib: 63.98, gfx: gfx90a, bandwidth_gb_s: 1638, aliases: [MI250]}  # one of its two dies, each a device
  MI300X: {gb: 192, gib: 191.98, gfx: gfx942, bandwidth_gb_s: 5300, common: true}
  MI325X: {gb: 256, gib: 255.98, gfx: gfx942, bandwidth_gb_s: 6000}
  MI350X: {gb: 288, gib: 287.98, gfx: gfx950, bandwidth_gb_s: 8000}
  MI355X: {gb: 288, gib: 287.98, gfx: gfx950, bandwidth_gb_s: 8000}
  RX 7900 XT: {gb: 20, gib: 19.98, gfx: gfx1100, bandwidth_gb_s: 800}
  RX 7900 XTX: {gb: 24, gib: 23.98, gfx: gfx1100, bandwidth_gb_s: 960}
  RX 9070 XT: {gb: 16, gib: 15.92, gfx: gfx1201, bandwidth_gb_s: 645, aliases: [RX 9070]}
  Radeon PRO W7900: {gb: 48, gib: 44.98, gfx: gfx1100, bandwidth_gb_s: 864, aliases: [W7900]}  # with ECC, its default
  Radeon R9700: {gb: 32, gib: 31.86, gfx: gfx1201, bandwidth_gb_s: 645, aliases: [Radeon AI PRO R9700]}
