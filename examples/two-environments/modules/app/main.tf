terraform {
  required_providers {
    widget = {
      source  = "acme/widget"
      version = "~> 1.0"
    }
  }
}

variable "network" {
  type = string
}

variable "size" {
  type = number
}

resource "widget_thing" "server" {
  name = "server-in-${var.network}"
  size = var.size
}
