title: init crashes on a provider_meta block with an invalid name
issue: https://github.com/hashicorp/terraform/issues/35835
matrix:
  image: ubuntu
  terraform: [0.13.7, 1.3.9, 1.5.7, 1.7.5, 1.8.5, 1.9.1, 1.9.2, 1.9.6, 1.9.8]
reported:
  terraform: 1.9.6
files:
  main.tf: |
    terraform {
      # Underscores are not allowed in a provider's local name.
      provider_meta "my_cloud" {}
    }
steps:
  - init
expect:
  - when: { terraform: <= 1.9.6 }
    crash: must contain only letters, digits, and dashes
  - status: error
    error: Invalid provider local name
