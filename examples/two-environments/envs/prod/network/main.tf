terraform {
  backend "local" {}
}

module "network" {
  source = "../../../modules/network"
  name   = "prod"
}

output "id" {
  value = module.network.id
}
