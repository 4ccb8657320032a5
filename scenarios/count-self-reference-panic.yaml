title: A count that refers to its own resource crashes plan
issue: https://github.com/hashicorp/terraform/issues/35427
matrix:
  image: ubuntu
  terraform: [1.5.7, 1.7.5, 1.8.5, 1.9.1, 1.9.2, 1.9.6, 1.9.8, 1.10.0, 1.10.2, 1.10.3,
              1.11.2, 1.13.5, 1.14.3, 1.14.5, 1.14.7, 1.14.9, 1.15.5]
reported:
  terraform: 1.9.1
files:
  main.tf: |
    resource "terraform_data" "worker" {
      count = terraform_data.worker[0].input == "on" ? 2 : 1
      input = "on"
    }
steps:
  - plan
expect:
  - when: { terraform: <= 1.7.5 }
    error: Invalid index
  - when: { terraform: <= 1.9.1 }
    status: crash
    crash: no expansion has been registered
  - error: Self-referential block
