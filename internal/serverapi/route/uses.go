package route

// Uses takes a runner's report of what its units use, and answers who uses a package.
const Uses = API + "/v1/uses"
