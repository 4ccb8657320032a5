title: templatefile panics on a sensitive map
issue: https://github.com/hashicorp/terraform/issues/36123
matrix:
  image: ubuntu
  terraform: [1.3.9, 1.5.7, 1.7.5, 1.8.5, 1.9.1, 1.9.2, 1.9.6, 1.9.8, 1.10.0, 1.10.2, 1.10.3,
              1.11.2, 1.13.5, 1.14.3, 1.14.5, 1.14.7, 1.14.9, 1.15.5]
reported:
  terraform: 1.10.0
files:
  main.tf: |
    locals {
      login = sensitive({ account = "demo" })
    }

    output "banner" {
      value     = templatefile("${path.module}/banner.tftpl", local.login)
      sensitive = true
    }
  banner.tftpl: |
    welcome ${account}
steps:
  - plan
expect:
  - when: { terraform: 1.10.0 }
    error: value is marked, so must be unmarked first
  - status: ok
