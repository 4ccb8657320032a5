title: element panics on a negative index
issue: https://github.com/hashicorp/terraform/issues/36369
matrix:
  image: ubuntu
  terraform: [1.3.9, 1.5.7, 1.7.5, 1.8.5, 1.9.1, 1.9.2, 1.9.6, 1.9.8, 1.10.0, 1.10.2, 1.10.3,
              1.11.2, 1.13.5, 1.14.3, 1.14.5, 1.14.7, 1.14.9, 1.15.5]
reported:
  terraform: 1.10.3
files:
  main.tf: |
    # Empty on purpose: the expression is given to `console` on stdin.
steps:
  - run: console
    stdin: element(["red", "green", "blue"], -1)
expect:
  - when: { terraform: <= 1.9.8 }
    error: cannot use element function with a negative index
  - when: { terraform: <= 1.11.2 }
    error: panic in function implementation
  - status: ok
    stdout: '"blue"'
