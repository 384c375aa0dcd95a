terraform {
  backend "local" {
    path = "state.json"
  }
}

variable "size" {
  default = 1
}

output "id" {
  value = "net-1"
}
