terraform {
  required_providers {
    widget = {
      source  = "acme/widget"
      version = "~> 1.0"
    }
  }
}

variable "name" {
  type = string
}

resource "widget_thing" "network" {
  name = var.name
}

output "id" {
  value = widget_thing.network.id
}
