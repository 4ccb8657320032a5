# Go 1.23 offers a post-quantum key share, which makes the ClientHello longer than one TCP segment.
# A firewall that filters on the server's name drops it. Credentials have nothing to do with it.
title: The AWS provider finds no credentials behind a firewall that filters TLS
issue: https://github.com/hashicorp/terraform-provider-aws/issues/39115
matrix:
  image: ubuntu
  terraform: 1.5.7
  hashicorp/aws: ">= 5.64.0, <= 5.67.0"
exclude:
  - { variant: no-kyber, hashicorp/aws: [5.64.0, 5.66.0, 5.67.0] }
reported: { hashicorp/aws: 5.65.0 }
files:
  main.tf: |
    terraform {
      required_providers {
        aws = { source = "hashicorp/aws" }
      }
    }

    provider "aws" {
      region = "eu-south-1"
    }

    data "aws_caller_identity" "current" {}
  web-identity: unused
env:
  AWS_ROLE_ARN: arn:aws:iam::111111111111:role/agent
  AWS_WEB_IDENTITY_TOKEN_FILE: web-identity
variants:
  plain: {}
  no-kyber: { env: { GODEBUG: tlskyber=0 } }
hosts:
  sts.eu-south-1.amazonaws.com:
    faults: { drop_client_hello_over: 1460 }
    routes:
      - request: { method: POST, body: Action=AssumeRoleWithWebIdentity }
        response:
          headers: { Content-Type: text/xml }
          body: |
            <AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
              <AccessKeyId>agent</AccessKeyId>
              <SecretAccessKey>unused</SecretAccessKey>
              <SessionToken>unused</SessionToken>
              <Expiration>2099-01-01T00:00:00Z</Expiration>
            </Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>
      - request: { method: POST, body: Action=GetCallerIdentity }
        response:
          headers: { Content-Type: text/xml }
          body: |
            <GetCallerIdentityResponse><GetCallerIdentityResult>
              <Arn>arn:aws:sts::111111111111:assumed-role/agent/session</Arn>
              <UserId>agent:session</UserId>
              <Account>111111111111</Account>
            </GetCallerIdentityResult></GetCallerIdentityResponse>
watch: [errors]
expect:
  - when: { variant: plain, hashicorp/aws: ">= 5.65.0, < 5.67.0" }
    status: error
    error: 'Post "https://sts.eu-south-1.amazonaws.com/": net/http: TLS handshake timeout'
    requests: []
  - status: ok
    requests: [AssumeRoleWithWebIdentity, GetCallerIdentity]
