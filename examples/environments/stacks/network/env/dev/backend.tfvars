path = "../../state/dev/network.tfstate"
