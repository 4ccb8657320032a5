# HashiCorp's image with the package that lets simple glibc programs start.
ARG BASE=hashicorp/terraform:latest
FROM ${BASE}
RUN apk add --no-cache libc6-compat
