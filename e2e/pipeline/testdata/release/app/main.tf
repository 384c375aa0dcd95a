terraform {
  backend "local" {
    path = "state.json"
  }
}

variable "size" {
  default = 1
}

data "terraform_remote_state" "net" {
  backend = "local"
  config  = { path = "../net/state.json" }
}

resource "terraform_data" "it" {
  input = "${data.terraform_remote_state.net.outputs.id} size ${var.size}"
}
