# Creating mongodbatlas_cloud_provider_access ignores the role's ARN; only an update authorizes it.
# So the first apply turns encryption on with a role that is not authorized, and the second works.
# 0.9.0 splits that resource in two, and encryption then has to depend on the second.
title: Atlas encryption at rest fails on the first apply and passes on the second
issue: https://github.com/mongodb/terraform-provider-mongodbatlas/issues/409
matrix:
  image: ubuntu
  terraform: 1.9.8
  mongodb/mongodbatlas: [0.8.2, 0.9.0]
exclude:
  - { mongodb/mongodbatlas: 0.8.2, variant: [split, split-without-depends-on] }
reported: { mongodb/mongodbatlas: 0.8.2 }
env:
  MONGODB_ATLAS_PUBLIC_KEY: dummy
  MONGODB_ATLAS_PRIVATE_KEY: dummy
files:
  versions.tf: |
    terraform {
      required_providers {
        mongodbatlas = { source = "mongodb/mongodbatlas" }
      }
    }
  access.tf: |
    resource "mongodbatlas_cloud_provider_access" "main" {
      project_id           = "p1"
      provider_name        = "AWS"
      iam_assumed_role_arn = "arn:aws:iam::2:role/atlas"
    }

    locals {
      role_id = mongodbatlas_cloud_provider_access.main.role_id
    }
  encryption.tf: |
    resource "mongodbatlas_encryption_at_rest" "main" {
      project_id = "p1"
      aws_kms = {
        enabled                = true
        customer_master_key_id = "k"
        region                 = "US_EAST_1"
        role_id                = local.role_id
      }
    }
steps:
  - { run: apply, continue: true }
  - apply
hosts:
  cloud.mongodb.com:
    routes:
      - &create
        label: create role
        request: { method: POST, path: "*/cloudProviderAccess" }
        set:
          role: '"roleId": "r1", "providerName": "AWS", "atlasAssumedRoleExternalId": "e1"'
        response: { body: "{ {{ state.role }} }" }
      - &list
        label: list roles
        request: { method: GET, path: "*/cloudProviderAccess" }
        response: { body: '{"awsIamRoles": [{ {{ state.role }} }]}' }
      - &authorize
        label: authorize role
        request: { method: PATCH, path: "*/cloudProviderAccess/r1" }
        set:
          authorized: true
          role: '{{ state.role }}, "iamAssumedRoleArn": {{ request.json.iamAssumedRoleArn | json }}'
        # Whatever does not wait for this arrives before it has taken effect.
        response: { latency: 3s, body: "{ {{ state.role }} }" }
      - &encrypt
        label: turn encryption on
        request: { method: PATCH, path: "*/encryptionAtRest" }
        when: { authorized: true }
        set: { encryption: "{{ request.body }}" }
        response: { body: "{{ state.encryption }}" }
      - &read
        label: read encryption
        request: { method: GET, path: "*/encryptionAtRest" }
        response: { body: "{{ state.encryption }}" }
      - label: refuse the role
        request: { method: PATCH, path: "*/encryptionAtRest" }
        response:
          status: 500
          body: '{"error": 500, "errorCode": "UNEXPECTED_ERROR", "detail": "Unexpected error."}'
variants:
  one-resource: {}
  split:
    steps: [apply]
    files:
      access.tf: &split |
        resource "mongodbatlas_cloud_provider_access_setup" "main" {
          project_id    = "p1"
          provider_name = "AWS"
        }

        resource "mongodbatlas_cloud_provider_access_authorization" "main" {
          project_id = "p1"
          role_id    = local.role_id
          aws        = { iam_assumed_role_arn = "arn:aws:iam::2:role/atlas" }
        }

        locals {
          role_id = mongodbatlas_cloud_provider_access_setup.main.role_id
        }
      encryption.tf: |
        resource "mongodbatlas_encryption_at_rest" "main" {
          project_id = "p1"
          aws_kms = {
            enabled                = true
            customer_master_key_id = "k"
            region                 = "US_EAST_1"
            role_id                = local.role_id
          }
          depends_on = [mongodbatlas_cloud_provider_access_authorization.main]
        }
  split-without-depends-on:
    steps: [apply]
    files: { access.tf: *split }
    # By the time of 0.9.0, Atlas said what was wrong.
    hosts:
      cloud.mongodb.com:
        routes:
          - *create
          - *list
          - *authorize
          - *encrypt
          - *read
          - label: refuse the role
            request: { method: PATCH, path: "*/encryptionAtRest" }
            response:
              status: 400
              body: |
                {"error": 400, "errorCode": "CLOUD_PROVIDER_ACCESS_ROLE_NOT_AUTHORIZED",
                 "detail": "The role {{ request.json.awsKms.roleId }} has not been authorized."}
watch: [errors, changes, requests]
expect:
  - when: { variant: one-resource }
    steps:
      apply: { status: error, error: '500 (request "UNEXPECTED_ERROR") Unexpected error.' }
      apply-2: { status: ok, requests: [authorize role, turn encryption on] }
  - when: { variant: split }
    status: ok
  - status: error
    error: '400 (request "CLOUD_PROVIDER_ACCESS_ROLE_NOT_AUTHORIZED")'
