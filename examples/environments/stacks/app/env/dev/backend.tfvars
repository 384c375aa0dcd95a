path = "../../state/dev/app.tfstate"
