# This system is debian; the nearest image is ubuntu.
matrix:
  image: ubuntu
  terraform: "1.9.8"
reported:
  image: ubuntu
  terraform: "1.9.8"
files:
  main.tf: |
    variable "password" { sensitive = true }
    resource "terraform_data" "kept" { input = "a" }
    resource "terraform_data" "other" { input = var.password }
  terraform.tfstate: |
    {
      "version": 4,
      "terraform_version": "1.9.8",
      "serial": 1,
      "lineage": "a",
      "outputs": {},
      "resources": [
        {
          "mode": "managed",
          "type": "terraform_data",
          "name": "kept",
          "provider": "provider[\"terraform.io/builtin/terraform\"]",
          "instances": [
            {
              "schema_version": 0,
              "attributes": {
                "id": "1",
                "input": {
                  "value": "a",
                  "type": "string"
                },
                "output": {
                  "value": "a",
                  "type": "string"
                },
                "triggers_replace": null
              }
            }
          ]
        }
      ],
      "tfrepro_existing": [
        "df916cd378f2"
      ]
    }
  terraform.tfvars: |
    password = "Kp4qy8xse-hbd-1"
steps:
  - plan
