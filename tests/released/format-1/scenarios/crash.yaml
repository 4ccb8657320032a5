title: A count that refers to its own resource crashes plan
issue: https://github.com/hashicorp/terraform/issues/35427
matrix:
  terraform: [1.7.5, 1.9.1, 1.9.2]
reported: { terraform: 1.9.1 }
files:
  main.tf: |
    resource "terraform_data" "worker" {
      count = terraform_data.worker[0].input == "on" ? 2 : 1
    }
expect:
  - when: { terraform: 1.9.1 }
    status: crash
  - status: error
