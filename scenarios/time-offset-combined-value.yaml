title: Only one of two offsets is applied
issue: https://github.com/hashicorp/terraform-provider-time/issues/257
matrix:
  image: ubuntu
  terraform: 1.9.8
  hashicorp/time: [0.7.2, 0.9.1, 0.9.2, 0.10.0, 0.13.1, 0.14.0]
reported:
  hashicorp/time: 0.9.2
files:
  main.tf: |
    terraform {
      required_providers {
        time = { source = "hashicorp/time" }
      }
    }

    resource "time_offset" "deadline" {
      base_rfc3339   = "2030-03-01T00:00:00Z"
      offset_months  = 2
      offset_minutes = 45
    }

    output "deadline" {
      value = time_offset.deadline.rfc3339
    }
steps:
  - apply
expect:
  - when: { hashicorp/time: <= 0.9.2 }
    outputs: { deadline: 2030-05-01T00:00:00Z }
  - outputs: { deadline: 2030-05-01T00:45:00Z }
