title: A trivial configuration behaves the same in every image
files:
  main.tf: |
    output "greeting" {
      value = "hello"
    }
expect:
  - status: ok
    outputs: { greeting: hello }
