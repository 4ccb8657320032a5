# Plain Ubuntu: glibc, and no CA store.
ARG BASE=ubuntu:24.04
FROM ${BASE}
