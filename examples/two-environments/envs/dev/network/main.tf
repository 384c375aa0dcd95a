terraform {
  backend "local" {}
}

module "network" {
  source = "../../../modules/network"
  name   = "dev"
}

output "id" {
  value = module.network.id
}
