title: A refresh-only plan sometimes exits 2 with nothing to do
issue: https://github.com/hashicorp/terraform/issues/36403
matrix:
  image: ubuntu
  terraform: [1.5.7, 1.7.5, 1.8.5, 1.9.1, 1.9.2, 1.9.6, 1.9.8, 1.10.0, 1.10.2, 1.10.3,
              1.11.2, 1.13.5, 1.14.3, 1.14.5, 1.14.7, 1.14.9, 1.15.5]
reported:
  terraform: 1.10.3
repeat: 30
files:
  main.tf: |
    resource "terraform_data" "zone" {
      input = "north"
    }

    resource "terraform_data" "record" {
      input            = terraform_data.zone.id
      triggers_replace = { a = sensitive("x"), b = sensitive("y") }
    }
steps:
  - apply
  - plan -refresh-only -detailed-exitcode
expect:
  - when: { terraform: <= 1.11.2 }
    status: flaky
    exit: 2
  - status: ok
