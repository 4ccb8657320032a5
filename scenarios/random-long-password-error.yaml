title: A password over 72 characters fails to apply
issue: https://github.com/hashicorp/terraform-provider-random/issues/396
matrix:
  image: ubuntu
  terraform: 1.9.8
  hashicorp/random: [3.1.0, 3.4.1, 3.4.2, 3.4.3, 3.5.0, 3.5.1, 3.6.0, 3.6.1, 3.6.2, 3.6.3, 3.7.1,
                     3.7.2, 3.8.0, 3.8.1, 3.9.0]
reported:
  hashicorp/random: 3.5.0
files:
  main.tf: |
    terraform {
      required_providers {
        random = { source = "hashicorp/random" }
      }
    }

    resource "random_password" "signing_key" {
      length  = 96
      special = false
    }
steps:
  - apply
expect:
  - when: { hashicorp/random: 3.5.0 }
    error: Hash Generation Error
  - status: ok
