title: Outputs, noise, a warning and a replacement
matrix:
  terraform: [1.5.7, 1.9.8]
files:
  main.tf: |
    variable "name" { default = "old" }
    resource "terraform_data" "a" {
      input            = { name = var.name }
      triggers_replace = var.name
    }
    resource "terraform_data" "b" { input = var.name }
    check "never" {
      assert {
        condition     = var.name == ""
        error_message = "The name is set."
      }
    }
    output "steady" { value = [1, { key = var.name }] }
    output "random" { value = terraform_data.a.id }
steps:
  - apply
  - plan -var name=new
  - shell: echo done
