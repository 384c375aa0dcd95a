terraform {
  backend "local" {}
}

variable "size" {
  type = number
}

data "terraform_remote_state" "network" {
  backend = "local"
  config = {
    path = "../network/terraform.tfstate"
  }
}

module "app" {
  source  = "../../../modules/app"
  network = data.terraform_remote_state.network.outputs.id
  size    = var.size
}
