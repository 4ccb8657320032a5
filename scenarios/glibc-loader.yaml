title: A core that needs the glibc loader cannot start on Alpine
matrix:
  image: [alpine, alpine-compat, ubuntu]
  terraform: [1.9.8, 1.15.5]
files:
  main.tf: |
    output "greeting" {
      value = "hello"
    }
expect:
  # conda-forge's rebuild is position-independent, and so names a loader. The vendor's is static.
  - when: { profile: stand-in, image: alpine, terraform: 1.15.5 }
    error: The core cannot start in this image
  - status: ok
    outputs: { greeting: hello }
