# Alpine with the package that lets simple glibc programs start.
ARG BASE=alpine:3.20
FROM ${BASE}
RUN apk add --no-cache libc6-compat
