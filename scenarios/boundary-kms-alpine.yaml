# The provider is static, but from 1.0.8 it unpacks a KMS plugin that is linked against glibc, runs
# it and deletes it. Where glibc's loader is missing, the kernel says that there is no such file.
title: The Boundary provider cannot start its KMS plugin on Alpine
issue: https://github.com/hashicorp/terraform-provider-boundary/issues/255
matrix:
  image: [alpine, alpine-compat, ubuntu, terraform, terraform-compat]
  terraform: 1.3.9
  hashicorp/boundary: ">= 1.0.5, <= 1.1.0"
reported: { image: alpine, hashicorp/boundary: 1.0.10 }
# The 1.3.9 image has no arm64 build, and only the amd64 plugin is known to need glibc.
platform: linux/amd64
tags: { alpine: 3.16.2 }
files:
  main.tf: |
    terraform {
      required_providers {
        boundary = { source = "hashicorp/boundary" }
      }
    }

    provider "boundary" {
      addr             = "https://boundary.example:9200"
      recovery_kms_hcl = <<-EOT
        kms "transit" {
          purpose    = "recovery"
          address    = "https://vault.example:8200"
          token      = "unused"
          key_name   = "recovery"
          mount_path = "transit/"
        }
      EOT
    }

    resource "boundary_scope" "org" {
      scope_id                 = "global"
      name                     = "example"
      description              = "An organisation"
      auto_create_admin_role   = true
      auto_create_default_role = true
    }
hosts:
  # The vendor's plugin, once it runs, tries its key.
  vault.example:
    ports: [8200]
    routes:
      - request: { path: /v1/transit/encrypt/recovery }
        response: { body: '{"data": {"ciphertext": "vault:v1:{{ request.json.plaintext }}"}}' }
expect:
  - when: { hashicorp/boundary: 1.0.7 }
    error: plugin is nil
  - when: { hashicorp/boundary: ">= 1.0.8", image: [alpine, terraform] }
    error: { regex: 'fork/exec /tmp/\S+/boundary-plugin-kms-transit\S+: no such file or directory' }
  - status: ok
    changes: { boundary_scope.org: create }
