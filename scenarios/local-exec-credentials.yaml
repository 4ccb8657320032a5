# No regression: a provisioner knows nothing of a provider's configuration, in any version. It gets
# Terraform's own environment, and so the default account, unless it is given another.
title: A local-exec provisioner does not call as the provider's AWS account
issue: https://github.com/hashicorp/terraform/issues/21983
matrix:
  image: alpine-compat
  terraform: [0.13.7, 1.5.7, 1.15.5]
  hashicorp/aws: 5.64.0
  hashicorp/null: 3.1.0
exclude:
  - { variant: environment-block, terraform: [0.13.7, 1.15.5] }
reported: { terraform: 0.13.7 }
env:
  AWS_ACCESS_KEY_ID: default
  AWS_SECRET_ACCESS_KEY: dummy
files:
  main.tf: |
    terraform {
      required_providers {
        aws  = { source = "hashicorp/aws" }
        null = { source = "hashicorp/null" }
      }
    }

    locals {
      account = "example"
    }

    provider "aws" {
      region     = "us-east-1"
      access_key = local.account
      secret_key = "dummy"
    }

    data "aws_caller_identity" "provider" {}
  cluster.tf: |
    resource "null_resource" "cluster" {
      triggers = { account = data.aws_caller_identity.provider.account_id }

      provisioner "local-exec" {
        command = "./list-clusters"
      }
    }
  list-clusters:
    executable: true
    content: |
      #!/bin/sh
      # Like `aws eks list-clusters`, this calls as whoever its environment names. It speaks
      # plain HTTP because the stand-in images' wget has no usable TLS.
      wget -q -O - --header "Authorization: AWS4-HMAC-SHA256 Credential=$AWS_ACCESS_KEY_ID/" \
        http://eks.us-east-1.amazonaws.com/clusters
variants:
  plain: {}
  environment-block:
    files:
      cluster.tf: |
        resource "null_resource" "cluster" {
          triggers = { account = data.aws_caller_identity.provider.account_id }

          provisioner "local-exec" {
            command     = "./list-clusters"
            environment = { AWS_ACCESS_KEY_ID = local.account }
          }
        }
hosts:
  sts.us-east-1.amazonaws.com:
    routes:
      - label: provider as the configured account
        request: { body: Action=GetCallerIdentity, headers: { Authorization: Credential=example/ } }
        response:
          headers: { Content-Type: text/xml }
          body: |
            <GetCallerIdentityResponse><GetCallerIdentityResult>
              <Arn>arn:aws:iam::222222222222:user/deploy</Arn>
              <UserId>deploy</UserId>
              <Account>222222222222</Account>
            </GetCallerIdentityResult></GetCallerIdentityResponse>
  eks.us-east-1.amazonaws.com:
    routes:
      - label: provisioner as the configured account
        request: { path: /clusters, headers: { Authorization: Credential=example/ } }
        response: { body: '{"clusters": ["eks-ci"]}' }
      - label: provisioner as the default account
        request: { path: /clusters, headers: { Authorization: Credential=default/ } }
        response: { body: '{"clusters": []}' }
steps: [apply]
watch: [errors, requests]
expect:
  - when: { variant: plain }
    status: ok
    requests: [provider as the configured account, provisioner as the default account]
  - status: ok
    requests: [provider as the configured account, provisioner as the configured account]
