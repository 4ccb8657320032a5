# HashiCorp's image, which is Alpine. tfrepro sets the tag to the cell's core version.
ARG BASE=hashicorp/terraform:latest
FROM ${BASE}
