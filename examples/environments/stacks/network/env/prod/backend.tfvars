path = "../../state/prod/network.tfstate"
