#!/bin/sh
# Runs the steps of one cell of a tfrepro scenario. With --json, the core prints JSON where it can.
set -u
baked=/tfrepro/baked
status=0
case ${1-} in
  '') json= ;;
  --json) json=-json ;;
  *) echo 'The only argument is --json.' >&2; exit 2 ;;
esac

say() { printf '%s\n' "$1" >&2; }
clear_path() { mkdir -p "${1%/*}" && rm -rf "$1"; }
# put MODE FROM TO
put() { clear_path "$3" && cp "$2" "$3" && chmod "$1" "$3" || exit 125; }
# link FROM TO
link() { clear_path "$2" && ln -s "$1" "$2" || exit 125; }
# ended CODE ALLOWED...: fails unless CODE is one of those allowed. The first failure is the result.
ended() {
  code=$1
  shift
  for allowed; do [ "$code" = "$allowed" ] && return; done
  [ "$status" = 0 ] && status=$code
  return 1
}

