title: A string with no allowed characters crashes the provider
issue: https://github.com/hashicorp/terraform-provider-random/issues/549
matrix:
  image: ubuntu
  terraform: 1.9.8
  hashicorp/random: [3.1.0, 3.4.1, 3.4.2, 3.4.3, 3.5.0, 3.5.1, 3.6.0, 3.6.1, 3.6.2, 3.6.3, 3.7.1,
                     3.7.2]
reported:
  hashicorp/random: 3.6.0
files:
  main.tf: |
    terraform {
      required_providers {
        random = { source = "hashicorp/random" }
      }
    }

    resource "random_string" "nothing_to_pick" {
      length  = 5
      lower   = false
      upper   = false
      special = false
      number  = false # the older spelling, so that every version accepts the config
    }
steps:
  - apply
expect:
  - when: { hashicorp/random: <= 3.6.0 }
    crash: argument to Int is <= 0
  - status: error
    error: Invalid Attribute Combination
