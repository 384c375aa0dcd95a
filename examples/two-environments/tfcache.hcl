# Each app reads its network's state, which is enough to order the two.
unit "envs/*/app" {
  var_files = ["vars/${unit.parent}.tfvars"]
}
