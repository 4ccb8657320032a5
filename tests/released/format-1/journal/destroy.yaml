title: Destroy what j left
matrix:
  image: ubuntu
  terraform: "1.9.8"
files:
  main.tf: |
    resource "terraform_data" "made" {
      provisioner "local-exec" {
        when    = destroy
        command = "test -n \"$MAY_GO\""
      }
    }
  terraform.tfstate: |
    {
      "version": 4,
      "terraform_version": "1.9.8",
      "serial": 1,
      "lineage": "afb3cf49-cedb-8cc2-31ea-15d00b007c66",
      "outputs": {},
      "resources": [
        {
          "mode": "managed",
          "type": "terraform_data",
          "name": "made",
          "provider": "provider[\"terraform.io/builtin/terraform\"]",
          "instances": [
            {
              "schema_version": 0,
              "attributes": {
                "id": "ccc02ea4-8fa3-e20c-1c9c-6f2adfb6b811",
                "input": null,
                "output": null,
                "triggers_replace": null
              },
              "sensitive_attributes": []
            }
          ]
        }
      ],
      "check_results": null
    }
env:
  TFREPRO_ID: tfrepro468d8762
  TF_VAR_tfrepro_id: tfrepro468d8762
steps:
  - run: destroy -refresh=false
    env:
      TF_WORKSPACE: default
timeout: 30m
