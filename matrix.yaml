# The stand-in profile where micromamba and apt are installed, else the real images and releases.
profile: [stand-in, upstream]

matrix:
  image: [alpine, alpine-compat, ubuntu, terraform, terraform-compat]
  terraform: 1.9.8

stand_ins:
  providers:
    hashicorp/boundary:
      versions: [1.0.5, 1.0.6, 1.0.7, 1.0.8, 1.0.9, 1.0.10, 1.0.11, 1.0.12, 1.1.0]
      build: stand-ins/build boundary "$VERSION" "$OUT"
      sources: stand-ins
    mongodb/mongodbatlas:
      versions: [0.8.2, 0.9.0]
      build: stand-ins/build mongodbatlas "$VERSION" "$OUT"
      sources: stand-ins
    tfrepro/workload:
      versions: [1.0.0, 1.1.0, 1.2.0, 1.3.0, 1.4.0, 1.5.0, 1.6.0, 1.7.0, 1.8.0, 1.9.0, 1.10.0,
                 1.11.0, 1.12.0, 1.13.0, 1.14.0, 1.15.0]
      build: stand-ins/build workload "$VERSION" "$OUT"
      sources: stand-ins
  services:
    hashicorp/vault: { package: vault, program: vault }

# Only for the files in scenarios/ that ask.
grants:
  services: [hashicorp/vault]
