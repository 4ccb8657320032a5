title: The provider starts and gives its schema
files:
  main.tf: |
    terraform {
      required_providers {
        @NAME@ = { source = "@ADDRESS@" }
      }
    }
steps:
  - validate
expect:
  - status: ok
