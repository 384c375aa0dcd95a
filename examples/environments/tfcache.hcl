# Each stack has one state for each folder in its env folder.
unit "stacks/*" {
  environments   = discover("${unit.path}/env/*/backend.tfvars")
  backend_config = ["${unit.path}/env/${unit.environment}/backend.tfvars"]
  var_files      = ["${unit.path}/env/${unit.environment}/terraform.tfvars"]
  vars           = { environment = unit.environment }
}
