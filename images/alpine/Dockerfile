# Plain Alpine: musl, and no glibc loader.
ARG BASE=alpine:3.20
FROM ${BASE}
