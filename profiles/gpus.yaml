# Cards for `plan --gpu`. `gib` is the total that CUDA or HIP reports, without the driver's reserve.
# A name matches whatever its case, spacing, maker or form factor, with or without its `gb`.

cards:
  # Totals from published start-up logs.
  T4: {gb: 16, gib: 14.56, capability: "7.5"}
  L4: {gb: 24, gib: 22.03, capability: "8.9"}
  A10G: {gb: 24, gib: 22.06, capability: "8.6"}
  RTX 3090: {gb: 24, gib: 23.57, capability: "8.6"}
  RTX 4090: {gb: 24, gib: 23.52, capability: "8.9"}
  RTX 5090: {gb: 32, gib: 31.36, capability: "12.0"}
  L40S: {gb: 48, gib: 44.42, capability: "8.9"}
  A100 40GB: {gb: 40, gib: 39.5, capability: "8.0"}
  A100 80GB: {gb: 80, gib: 79.15, capability: "8.0", aliases: [A800]}
  H100: {gb: 80, gib: 79.19, capability: "9.0", aliases: [H800]}
  H200: {gb: 141, gib: 139.81, capability: "9.0", aliases: [H200 NVL]}
  B200: {gb: 180, gib: 178.36, capability: "10.0"}
  RTX PRO 6000: {gb: 96, gib: 94.97, capability: "12.0"}
  GB10: {gb: 128, gib: 119.7, capability: "12.1", unified: true, aliases: [DGX Spark, Spark]}

  # The maker's size, less the reserve of a similar card above. Good to about 1%.
  V100 16GB: {gb: 16, gib: 15.77, capability: "7.0"}
  V100 32GB: {gb: 32, gib: 31.73, capability: "7.0"}
  A10: {gb: 24, gib: 22.06, capability: "8.6"}
  A30: {gb: 24, gib: 23.5, capability: "8.0"}
  A40: {gb: 48, gib: 44.4, capability: "8.6"}
  L20: {gb: 48, gib: 44.4, capability: "8.9"}
  L40: {gb: 48, gib: 44.4, capability: "8.9"}
  RTX A5000: {gb: 24, gib: 23.55, capability: "8.6"}
  RTX A6000: {gb: 48, gib: 47.4, capability: "8.6"}
  RTX 6000 Ada: {gb: 48, gib: 47.4, capability: "8.9"}
  RTX PRO 5000 72GB: {gb: 72, gib: 71.1, capability: "12.0"}  # nvidia-smi shows 73,415 MiB
  RTX 3060: {gb: 12, gib: 11.63, capability: "8.6"}
  RTX 4080: {gb: 16, gib: 15.57, capability: "8.9"}
  RTX 5080: {gb: 16, gib: 15.46, capability: "12.0"}
  H100 NVL: {gb: 94, gib: 93.1, capability: "9.0"}
  H20: {gb: 96, gib: 95.0, capability: "9.0"}
  H20-3e: {gb: 141, gib: 139.8, capability: "9.0"}  # nvidia-smi shows 143,771 MiB
  GH200: {gb: 96, gib: 94.5, capability: "9.0"}
  GB200: {gb: 186, gib: 184.0, capability: "10.0"}
  B300: {gb: 288, gib: 267.7, capability: "10.3"}
  GB300: {gb: 288, gib: 276.6, capability: "10.3"}  # nvidia-smi shows 284,208 MiB
  MI210: {gb: 64, gib: 63.98}
  MI250X: {gb: 64, gib: 63.98, aliases: [MI250]}  # one of its two dies, each a device
  MI300X: {gb: 192, gib: 191.98}
  MI325X: {gb: 256, gib: 255.98}
  MI350X: {gb: 288, gib: 287.98}
  MI355X: {gb: 288, gib: 287.98}
