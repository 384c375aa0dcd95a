terraform {
  backend "local" {}
}

variable "environment" {
  type = string
}

variable "size" {
  type = number
}

# This read is what makes each environment's app run after its own network.
data "terraform_remote_state" "network" {
  backend = "local"
  config  = { path = "../../state/${var.environment}/network.tfstate" }
}

resource "terraform_data" "server" {
  input = { network = data.terraform_remote_state.network.outputs.name, size = var.size }
}

output "network" {
  value = terraform_data.server.output.network
}
