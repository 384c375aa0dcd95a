package storage

// NewClient lets a test that needs the testbed, and so cannot be in this package,
// give the client its transport.
var NewClient = newClient
