path = "../../state/prod/app.tfstate"
