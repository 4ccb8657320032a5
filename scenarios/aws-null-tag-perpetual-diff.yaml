title: A tag whose value is null is updated in every plan
issue: https://github.com/hashicorp/terraform-provider-aws/issues/38869
matrix:
  image: ubuntu
  terraform: 1.9.8
  hashicorp/aws: [5.65.0, 5.66.0]
reported:
  hashicorp/aws: 5.65.0
cloud: aws
files:
  main.tf: |
    resource "aws_vpc" "main" {
      cidr_block = "10.0.0.0/16"
    }

    resource "aws_vpc_security_group_ingress_rule" "internal" {
      security_group_id = aws_vpc.main.default_security_group_id
      ip_protocol       = "-1"
      cidr_ipv4         = "10.0.0.0/8"
      tags              = { Team = "network", Owner = null }
    }
steps: [apply, plan]
watch: [errors, changes]
expect:
  - when: { hashicorp/aws: "< 5.66.0" }
    steps:
      plan: { changes: { aws_vpc_security_group_ingress_rule.internal: update } }
  - status: ok
    steps:
      plan: { changes: {} }
