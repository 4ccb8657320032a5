title: A sensitive module output is accepted as a plain one
issue: https://github.com/hashicorp/terraform/issues/37480
matrix:
  image: ubuntu
  terraform: [1.3.9, 1.5.7, 1.7.5, 1.8.5, 1.9.1, 1.9.2, 1.9.6, 1.9.8, 1.10.0, 1.10.2, 1.10.3,
              1.11.2, 1.13.5, 1.14.3, 1.14.5, 1.14.7, 1.14.9, 1.15.5]
reported:
  terraform: 1.9.8
files:
  main.tf: |
    module "vault" {
      source = "./vault"
    }

    # No `sensitive = true` here, so the plan has to refuse this output.
    output "leak" {
      value = module.vault.entry.label
    }
  vault/main.tf: |
    output "entry" {
      value     = { label = "front-door", pin = sensitive("0000") }
      sensitive = true
    }
steps:
  - apply
expect:
  - when: { terraform: '>= 1.8.5, <= 1.11.2' }
    status: ok
    outputs: { leak: front-door }
  - error: Output refers to sensitive values
