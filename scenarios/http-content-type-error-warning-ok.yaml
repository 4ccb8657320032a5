title: A text response under another media type is refused
issue: https://github.com/hashicorp/terraform-provider-http/issues/266
matrix:
  image: ubuntu
  terraform: 1.9.8
  hashicorp/http: '>= 1.2.0, <= 3.6.0'
reported:
  hashicorp/http: 3.3.0
# The provider has linux/arm64 builds only from 2.0.0.
platform: linux/amd64
watch:
  - errors
  - warnings
hosts:
  config.example.test:
    routes:
      - request:
          method: GET
          path: /settings
        response:
          headers:
            Content-Type: application/toml
          body: answer = 42
files:
  main.tf: |
    terraform {
      required_providers {
        http = { source = "hashicorp/http" }
      }
    }

    data "http" "settings" {
      url = "http://config.example.test/settings"
    }
steps:
  - plan
expect:
  - when: { hashicorp/http: "< 2.0.0" }
    status: error
    error: Content-Type is not a text type
  - when: { hashicorp/http: "< 3.4.0" }
    status: ok
    warning: Content-Type is not recognized as a text type
  - status: ok
    requests: [GET http://config.example.test/settings -> 200]
