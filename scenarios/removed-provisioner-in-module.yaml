title: The provisioner of a removed block is skipped for a module resource
issue: https://github.com/hashicorp/terraform/issues/35573
matrix:
  image: ubuntu
  terraform: [1.9.1, 1.9.2, 1.9.6, 1.9.8, 1.10.0, 1.10.2, 1.10.3, 1.11.2, 1.13.5, 1.14.3,
              1.14.5, 1.14.7, 1.14.9, 1.15.5]
reported:
  terraform: 1.9.2
files:
  main.tf: |
    module "cache" {
      source = "./cache"
    }
  cache/main.tf: |
    resource "terraform_data" "node" {}
steps:
  - apply
  - run: apply
    files:
      main.tf: |
        removed {
          from = module.cache.terraform_data.node

          lifecycle {
            destroy = true
          }

          provisioner "local-exec" {
            when    = destroy
            command = "echo drained > marker.txt"
          }
        }
  - shell: cat marker.txt 2>/dev/null || echo absent
expect:
  - when: { terraform: <= 1.9.2 }
    steps:
      apply-2: { changes: { module.cache.terraform_data.node: delete } }
      shell: { stdout: absent }
  - status: ok
    steps:
      shell: { stdout: drained }
