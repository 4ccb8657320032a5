title: An upgrade replaces a self-signed certificate
issue: https://github.com/hashicorp/terraform-provider-tls/issues/735
matrix:
  image: ubuntu
  terraform: 1.9.8
  hashicorp/tls: [4.0.6, 4.1.0, 4.2.0, 4.2.1, 4.3.0]
reported:
  hashicorp/tls: 4.2.0
files:
  main.tf: |
    terraform {
      required_providers {
        tls = { source = "hashicorp/tls" }
      }
    }

    resource "tls_private_key" "leaf" {
      algorithm   = "ECDSA"
      ecdsa_curve = "P256"
    }

    resource "tls_self_signed_cert" "leaf" {
      private_key_pem       = tls_private_key.leaf.private_key_pem
      validity_period_hours = 48
      allowed_uses          = ["server_auth"]
      subject {
        common_name = "lab.test"
      }
    }
steps:
  - run: apply
    with:
      hashicorp/tls: 4.0.6
  - plan
expect:
  - when: { hashicorp/tls: 4.2.0 }
    steps:
      plan: { changes: { tls_self_signed_cert.leaf: replace } }
  - status: ok
    changes: {}
