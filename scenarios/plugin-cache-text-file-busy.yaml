# From 1.4, `init` trusts a cached provider only if the lock file has its hash. Otherwise it unzips
# the provider again over the cached file, which Linux refuses while that file is running.
title: Init into a shared plugin cache fails while the provider is running
issue: https://github.com/coder/coder/issues/14726
matrix:
  image: ubuntu
  terraform: [1.3.9, 1.5.7, 1.9.8, 1.15.5]
  hashicorp/time: 0.9.1
reported: { terraform: 1.9.8 }
install: packed
env:
  TF_PLUGIN_CACHE_DIR: /work/scenario/cache
files:
  cache/.keep: ""
  main.tf: &configuration |
    terraform {
      required_providers {
        time = { source = "hashicorp/time" }
      }
    }

    resource "time_sleep" "busy" {
      create_duration = "10m"
    }
  second/main.tf: *configuration
variants:
  no-lock-file: {}
  lock-file: { env: { SHARE_LOCK_FILE: 1 } }
steps:
  - id: keep-busy
    timeout: 2m
    shell: |
      terraform apply -auto-approve -no-color >apply.log 2>&1 &
      until grep -q Creating apply.log 2>/dev/null; do sleep 0.1; done
      [ -z "$SHARE_LOCK_FILE" ] || cp .terraform.lock.hcl second/
  - { id: second-init, run: -chdir=second init }
expect:
  - when: { variant: no-lock-file, terraform: ">= 1.4.0" }
    steps:
      second-init: { status: error, error: text file busy }
  - status: ok
