title: plan reports a missing variables file and exits 0
issue: https://github.com/hashicorp/terraform/issues/38685
matrix:
  image: ubuntu
  terraform: [1.3.9, 1.5.7, 1.7.5, 1.8.5, 1.9.1, 1.9.2, 1.9.6, 1.9.8, 1.10.0, 1.10.2, 1.10.3,
              1.11.2, 1.13.5, 1.14.3, 1.14.5, 1.14.7, 1.14.9, 1.15.5]
reported:
  terraform: 1.15.5
files:
  main.tf: |
    variable "replicas" {
      default = "1"
    }

    output "replicas" {
      value = "${var.replicas}"
    }
steps:
  - plan -var-file=absent.tfvars
expect:
  - when: { terraform: 1.15.5 }
    error: Failed to read variables file
    exit: 0
  - error: Failed to read variables file
    exit: 1
