terraform {
  # The path comes from env/<name>/backend.tfvars. A real estate would name a bucket there.
  backend "local" {}
}

variable "environment" {
  type = string
}

variable "cidr" {
  type = string
}

resource "terraform_data" "network" {
  input = { name = "network-${var.environment}", cidr = var.cidr }
}

output "name" {
  value = terraform_data.network.output.name
}
