title: An EKS cluster's created_at is not a timestamp that Terraform can read
issue: https://github.com/hashicorp/terraform-provider-aws/issues/24183
matrix:
  image: ubuntu
  terraform: 1.9.8
  hashicorp/aws: [5.66.0, 5.67.0]
reported:
  hashicorp/aws: 5.66.0
cloud: aws
files:
  main.tf: |
    resource "aws_eks_cluster" "main" {
      name     = "main"
      role_arn = "arn:aws:iam::123456789012:role/cluster"
      vpc_config {
        subnet_ids = ["subnet-0a1b2c3d", "subnet-4e5f6a7b"]
      }
    }

    output "is_timestamp" {
      value = can(timeadd(aws_eks_cluster.main.created_at, "1h"))
    }
steps: [apply]
expect:
  - when: { hashicorp/aws: "< 5.67.0" }
    outputs: { is_timestamp: false }
  - outputs: { is_timestamp: true }
