title: Independent errors are one outcome, in any order, with or without JSON, on both cores
matrix:
  image: ubuntu
  terraform: [0.12.31, 0.13.7, 1.3.9, 1.9.8, 1.15.5]
  opentofu: [1.9.1, 1.11.5]
files:
  main.tf: |
    output "a" { value = local.one }
    output "b" { value = local.two }
    output "c" { value = local.three }
    output "d" { value = local.four }
    output "e" { value = local.five }
expect:
  - exit: 1
    error: A local value with the name "three" has not been declared
