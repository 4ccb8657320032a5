title: The Vault provider writes a secret to a real server, and reads it back
matrix:
  image: ubuntu
  terraform: 1.9.8
  hashicorp/vault: [5.8.0, 5.9.0]
services:
  vault.example.test:
    image: hashicorp/vault:1.21.4
    command: [server, -dev, -dev-no-store-token, -dev-root-token-id=root, "-dev-listen-address=127.0.0.1:8200"]
    env: { SKIP_SETCAP: 1 }
    ports: [8200]
    ready: Development mode should NOT be used
env:
  VAULT_ADDR: http://vault.example.test:8200
  VAULT_TOKEN: root
files:
  main.tf: |
    terraform {
      required_providers {
        vault = { source = "hashicorp/vault" }
      }
    }

    # A second cell would find this path in use, if it had the first one's server.
    resource "vault_mount" "app" {
      path = "app"
      type = "kv"
    }

    resource "vault_generic_endpoint" "greeting" {
      path      = "${vault_mount.app.path}/greeting"
      data_json = jsonencode({ text = "hello" })
    }

    data "vault_generic_secret" "greeting" {
      path = vault_generic_endpoint.greeting.id
    }

    output "greeting" {
      value = nonsensitive(data.vault_generic_secret.greeting.data["text"])
    }
steps: [apply, plan]
expect:
  - status: ok
    outputs: { greeting: hello }
    steps:
      plan: { changes: {} }
